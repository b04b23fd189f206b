package openstack

import (
	"net/http"
	"time"
)

type image struct {
	named
	Status  string    `json:"status"`
	Created time.Time `json:"created_at"`
	MinDisk int       `json:"min_disk"`
	MinRAM  int       `json:"min_ram"`
}

func (c *Cloud) addImage(name string) *image {
	uploaded := time.Date(2025, time.September, 1, 0, 0, c.serial, 0, time.UTC)
	return c.images.add(&image{named: named{c.newID(), name}, Status: "active", Created: uploaded})
}

func (c *Cloud) serveGlance() {
	c.addImage("Ubuntu Jammy 22.04 (2025-09-01)")
	c.addImage("Ubuntu Noble 24.04 (2025-09-01)")
	c.handle("GET /image/v2/images", func(r *http.Request) reply {
		most := c.pageSize
		if !r.URL.Query().Has("limit") {
			most = min(most, 25)
		}
		images, next, found := page(r, c.images, most)
		if !found {
			return badRequest("The marker could not be found.")
		}
		body := doc{"images": images, "first": "/v2/images"}
		if next != "" {
			body["next"] = "/v2/images?" + next
		}
		return ok(body)
	})
}
