package openstack

import (
	"crypto/tls"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func variables(words string) map[string]string {
	vars := map[string]string{"OS_AUTH_URL": "http://127.0.0.1/identity/v3", "OS_REGION_NAME": "fes"}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		vars["OS_"+name] = value
	}
	return vars
}

func TestVariables(t *testing.T) {
	const (
		app  = "APPLICATION_CREDENTIAL_ID=sandbox APPLICATION_CREDENTIAL_SECRET=sandbox "
		user = "USERNAME=sandbox PASSWORD=sandbox USER_DOMAIN_NAME=Default PROJECT_NAME=sandbox "
	)
	for words, want := range map[string]string{
		app:                          "",
		app + user:                   "",
		app + "PROJECT_NAME=sandbox": "",
		user:                         "",
		user + "USER_ID=sandbox USER_DOMAIN_ID=d PROJECT_DOMAIN_ID=d PROJECT_DOMAIN_NAME=D": "",
		"TOKEN=VALID":                          "",
		"TOKEN=VALID USERNAME=sandbox":         "",
		"TOKEN=stale":                          "401 Unauthorized",
		app + "AUTH_URL=":                      "OS_AUTH_URL is not set",
		app + "REGION_NAME=":                   "OS_REGION_NAME is not set",
		app + "REGION_NAME=dbl":                `region "dbl"`,
		app + "APPLICATION_CREDENTIAL_SECRET=": "OS_APPLICATION_CREDENTIAL_SECRET is not set",
		app + "APPLICATION_CREDENTIAL_ID=":     "OS_APPLICATION_CREDENTIAL_ID is not set",
		"":                                     "OS_PASSWORD is not set",
		user + "USERNAME=":                     "OS_USERNAME is not set",
		user + "USER_DOMAIN_NAME=":             "OS_USER_DOMAIN_NAME is not set",
		user + "PROJECT_NAME=":                 "OS_PROJECT_ID is not set",
		user + "PASSWORD=wrong":                "401 Unauthorized: check the OS_* variables",
	} {
		t.Run(words, func(t *testing.T) {
			w := simulate(t)
			w.vars = variables(strings.ReplaceAll(words, "VALID", w.read().api.nova.Token()))
			if err := w.provider().Read(t.Context()); want == "" {
				w.must(err)
			} else {
				w.fails(err, want)
			}
		})
	}
}

func TestCloudsFile(t *testing.T) {
	w, file := simulate(t), filepath.Join(t.TempDir(), "clouds.yaml")
	w.must(os.WriteFile(file, []byte(`clouds:
  good:
    region_name: fes
    auth: &auth {auth_url: "http://127.0.0.1/identity/v3", application_credential_id: sandbox, application_credential_secret: sandbox}
  nowhere: {auth: *auth}
  hollow: {region_name: fes}
`), 0o600))
	w.vars = map[string]string{"OS_CLIENT_CONFIG_FILE": file, "OS_CLOUD": "good"}
	w.read()
	for entry, want := range map[string]string{
		"nowhere": `region_name of cloud "nowhere" in clouds.yaml is not set`,
		"hollow":  `auth of cloud "hollow" in clouds.yaml is not set`,
		"absent":  `cloud "absent" not found`,
	} {
		w.env.Cloud.Name = entry
		w.fails(w.provider().Read(t.Context()), want)
	}
}

func TestPrivateCA(t *testing.T) {
	w, file := simulate(t), filepath.Join(t.TempDir(), "ca.pem")
	server := httptest.NewTLSServer(w.sim)
	defer server.Close()
	w.must(os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	w.vars = w.sim.Env(server.URL)
	w.vars["OS_CACERT"] = file

	p := w.provider()
	w.fails(p.Read(t.Context()), "TLS settings")
	p.cfg.HTTPWithTLS = func(c *tls.Config) *http.Client { return &http.Client{Transport: &http.Transport{TLSClientConfig: c}} }
	w.must(p.Read(t.Context()))
}
