package openstack

import "net/http"

type login struct {
	Identity struct {
		Password *struct {
			User struct{ ID, Name, Password string }
		}
		Token       *struct{ ID string }
		Application *struct{ ID, Name, Secret string } `json:"application_credential"`
	}
	Scope *struct{ Project struct{ ID, Name string } }
}

func unauthorized() reply {
	return fault(http.StatusUnauthorized, "", "The request you have made requires authentication.")
}

func (c *Cloud) serveKeystone() {
	c.handle("POST /identity/v3/auth/tokens", withBody("auth", c.login))
	c.handle("GET /identity/v3/auth/tokens", func(r *http.Request) reply {
		token := r.Header.Get("X-Subject-Token")
		if _, valid := c.tokens[token]; !valid {
			return unauthorized()
		}
		return c.describeToken(r, http.StatusOK, token)
	})
	for path, version := range map[string]string{"/network/{$}": "v2.0", "/image/{$}": "v2.15"} {
		c.handle("GET "+path, func(*http.Request) reply {
			return ok(doc{"versions": []doc{{"id": version, "status": "CURRENT"}}})
		})
	}
}

func (c *Cloud) login(r *http.Request, l *login) reply {
	var valid bool
	switch who := l.Identity; {
	case who.Application != nil:
		// An application credential has its project, and must not be given one.
		valid = (who.Application.ID == account || who.Application.Name == account) && who.Application.Secret == account && l.Scope == nil
	case who.Password != nil:
		valid = (who.Password.User.ID == account || who.Password.User.Name == account) && who.Password.User.Password == account
	case who.Token != nil:
		_, valid = c.tokens[who.Token.ID]
	}
	if !valid || l.Scope != nil && l.Scope.Project.ID != projectID && l.Scope.Project.Name != account {
		return unauthorized()
	}
	token := "token-" + c.newID()
	c.tokens[token] = l.Scope != nil || l.Identity.Application != nil
	return c.describeToken(r, http.StatusCreated, token)
}

func (c *Cloud) describeToken(r *http.Request, status int, token string) reply {
	body := doc{"expires_at": "2999-01-01T00:00:00.000000Z", "user": named{account, account}}
	if c.tokens[token] {
		var catalog []doc
		for _, s := range []struct{ kind, path string }{
			{"identity", "/identity/v3"}, {"image", "/image"}, {"compute", "/compute/v2.1"},
			{"network", "/network"}, {"volumev3", "/volume/v3/" + projectID},
		} {
			endpoint := doc{"interface": "public", "region": region, "region_id": region, "url": origin(r) + s.path}
			catalog = append(catalog, doc{"type": s.kind, "endpoints": []doc{endpoint}})
		}
		body["project"], body["catalog"] = named{projectID, account}, catalog
	}
	return reply{status: status, token: token, body: doc{"token": body}}
}
