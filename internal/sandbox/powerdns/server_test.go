package powerdns_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/sandbox"
)

func replace(name, typ string, contents ...string) string {
	records := make([]string, len(contents))
	for i, content := range contents {
		records[i] = fmt.Sprintf(`{"content":%q}`, content)
	}
	return fmt.Sprintf(`{"name":%q,"type":%q,"ttl":60,"changetype":"REPLACE","records":[%s]}`, name, typ, strings.Join(records, ","))
}

func remove(name, typ string) string {
	return fmt.Sprintf(`{"name":%q,"type":%q,"changetype":"DELETE"}`, name, typ)
}

func comments(name, typ, list string) string {
	return fmt.Sprintf(`{"name":%q,"type":%q,"changetype":"REPLACE","comments":%s}`, name, typ, list)
}

// TestHabits holds the simulator to the real server: with the tag real, the
// same steps run there. ZONE stands for the test's own zone.
func TestHabits(t *testing.T) {
	url, key := connect(t)
	zone := strings.ToLower(rand.Text()) + ".test."
	const zones, path = "localhost/zones", "localhost/zones/ZONE"
	send := func(method, path, body string, status int) string {
		t.Helper()
		fill := strings.NewReplacer("ZONE", zone).Replace
		req, _ := http.NewRequest(method, url+"/api/v1/servers/"+fill(path), strings.NewReader(fill(body)))
		req.Header.Set("X-API-Key", key)
		resp, err := sandbox.Patient{}.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		answer, _ := io.ReadAll(resp.Body)
		if resp.StatusCode != status {
			t.Errorf("%s %s %.300s: got %d %s, want %d", method, path, body, resp.StatusCode, answer, status)
		}
		var compact bytes.Buffer
		if json.Compact(&compact, answer) != nil {
			return string(answer)
		}
		return compact.String()
	}
	patch := func(status int, entries ...string) {
		t.Helper()
		send("PATCH", path, `{"rrsets":[`+strings.Join(entries, ",")+`]}`, status)
	}
	shows := func(text string, want bool) {
		t.Helper()
		if got := send("GET", path, "", 200); strings.Contains(got, text) != want {
			t.Errorf("the zone holds %s: %t, want %t", text, !want, want)
		}
	}

	if absent, wrong := send("GET", path, "", 404), send("GET", "other/zones/ZONE", "", 404); absent != "Not Found" || wrong != absent {
		t.Errorf("an absent zone is %q, a wrong server id %q", absent, wrong)
	}
	send("POST", zones, `{"name":"ZONE","kind":"Native","nameservers":["a."],"rrsets":[`+replace("ZONE", "NS", "a.")+`]}`, 422)
	send("POST", zones, `{"name":"ZONE","kind":"Native","rrsets":[`+replace("ZONE", "A", "x")+`]}`, 422)
	if got := send("GET", zones+"?zone=ZONE", "", 200); got != "[]" {
		t.Errorf("a failed create left %s", got)
	}
	send("POST", zones, `{"name":"ZONE","kind":"Native"}`, 201)
	defer send("DELETE", path, "", 204)
	send("POST", zones, `{"name":"ZONE","kind":"Native"}`, 409)
	shows("a.misconfigured.dns.server.invalid.", true)
	send("PATCH", path, `{`, 400)
	send("PATCH", path, `{"rrsets":null}`, 422)

	for _, entry := range []string{
		replace("a.example.", "A", "192.0.2.1"), replace("a", "A", "192.0.2.1"), replace("ü.ZONE", "A", "192.0.2.1"),
		replace("a.*.ZONE", "A", "192.0.2.1"), replace("a.ZONE", "A", "192.0.2.1", "192.0.2.1"),
		replace("a.ZONE", "AAAA", "::ffff:192.0.2.1"), replace("a.ZONE", "CNAME", "a.", "b."), replace("ZONE", "CNAME", "a."),
		replace("a.ZONE", "MX", "10  a."), replace("a.ZONE", "MX", "010 a."),
		replace("a.ZONE", "MX", "10 a"), replace("a.ZONE", "MX", "10 _a."),
		replace("a.ZONE", "TXT", "bare"), replace("a.ZONE", "CAA", "0 issue bare"), replace("a.ZONE", "TLSA", "3 1 1 ab cd"),
		replace("a.ZONE", "HTTPS", `1 . alpn="h2"`), replace("a.ZONE", "HTTPS", "1 . port=1 alpn=h2"),
		replace("a.ZONE", "HTTPS", `1 . key9="a;b"`),
		replace("a.ZONE", "LOC", "52 22 23 N 4 53 32 E -2m"), replace("a.ZONE", "SOA", "a. b. 1 1 1 1 1"),
		replace("ZONE", "DS", "1 13 2 abcd"),
		comments("a.ZONE", "A", `[{"content":"no account"}]`),
	} {
		patch(422, replace("undone.ZONE", "A", "192.0.2.1"), entry)
	}
	shows("undone", false)

	patch(204, replace("UP.ZONE", "AAAA", "::ffff:c000:201", "2001:0DB8:0::1"), replace("up.ZONE", "SSHFP", "4 2 ABCD"),
		replace("up.ZONE", "MX", "1 Mail.", "1 mail."), replace("up.ZONE", "TXT", `"\065"`, `"\1x"`))
	for _, text := range []string{`"up.`, "::ffff:192.0.2.1", "2001:db8::1", "4 2 abcd", "1 Mail.", "1 mail.", `\\065`} {
		shows(text, true)
	}

	a, cname := replace("a.ZONE", "A", "192.0.2.1"), replace("a.ZONE", "CNAME", "b.")
	patch(422, a, a)
	patch(204, a)
	patch(422, cname, remove("a.ZONE", "A"))
	patch(204, remove("a.ZONE", "A"), cname)
	patch(422, replace("a.ZONE", "A"))
	patch(204, remove("a.ZONE", "CNAME"), remove("absent.ZONE", "A"), strings.Replace(a, `"}]`, `","disabled":true}]`, 1), cname)

	c, note := replace("c.ZONE", "A", "192.0.2.7"), comments("c.ZONE", "A", `[{"content":"note","account":""}]`)
	for _, clearing := range []string{comments("c.ZONE", "A", `[]`), replace("c.ZONE", "A"), remove("c.ZONE", "A")} {
		patch(204, note)
		patch(204, c)
		shows(`"note"`, true)
		patch(204, clearing)
		shows(`"note"`, false)
	}
	patch(204, note)
	shows(`"records":[]`, true)

	patch(204, replace("ZONE", "SOA", "a. b. 4000000010 1 1 1 1"))
	patch(204)
	shows("4000000012", true)
	patch(204, replace("ZONE", "SOA", "a. b. 4000000000 1 1 1 1"))
	shows("4000000001", true)
	patch(204, remove("ZONE", "SOA"))

	defer func(right string) { key = right }(key)
	key = "wrong"
	send("GET", path, "", 401)
}
