package test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/sandbox/controller"
)

func canaries() map[string]string {
	return map[string]string{
		"PEM":     "-----BEGIN CANARY KEY-----\nMIIcanaryLineOne0123456789\nMIIcanaryLineTwo+/abcdefgh==\n-----END CANARY KEY-----\n",
		"JSON":    `{"canary":"in <json> & more","n":[1,2]}`,
		"QUOTES":  `it's a "canary" \ with \n slashes`,
		"DOLLAR":  "canary$HOME$(id)`id`$${x}",
		"SPACES":  "  canary with\ttabs\r\nand returns  ",
		"UNICODE": "kanarienvögel-金丝雀-🐤",
	}
}

// spellings returns the forms in which a secret, or a line of it, must not appear.
func spellings(value string) (forms []string) {
	for _, text := range append(strings.Split(value, "\n"), value) {
		text = strings.TrimSpace(text)
		if len(text) < 12 {
			continue
		}
		quoted, _ := json.Marshal(text)
		forms = append(forms, text, strings.Trim(string(quoted), `"`), url.QueryEscape(text), url.PathEscape(text),
			strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), base64.RawStdEncoding.EncodeToString([]byte(text))[:14])
	}
	return forms
}

// checkHidden fails if a canary or a credential is in the output, in a file under
// the tree, or in a server's user data.
func (w *world) checkHidden(output string) {
	w.t.Helper()
	places := map[string]string{"the output": output}
	w.check(fs.WalkDir(os.DirFS(w.dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			places[name] = w.read(name)
		}
		return err
	}))
	for _, s := range w.Cloud.Servers() {
		places["the user data of "+s.Name] = s.UserData
	}
	forms := []string{sandbox.ControllerToken, sandbox.InfisicalToken, sandbox.DNSKey}
	for _, value := range canaries() {
		forms = append(forms, spellings(value)...)
	}
	for place, text := range places {
		if i := slices.IndexFunc(forms, func(form string) bool { return strings.Contains(text, form) }); i >= 0 {
			w.t.Fatalf("%s has %q:\n%s", place, forms[i], text)
		}
	}
}

func canaryWorld(t *testing.T) *world {
	w := newWorld(t, "shop")
	manifest := w.read("manifests/vm-data/api.toml")
	for name, value := range canaries() {
		manifest += fmt.Sprintf("%[1]s = \"${secrets.%[1]s}\"\n%[1]s_IN_URL = \"x://u:${secrets.%[1]s|url}@h\"\n", name)
		w.setSecret(name, value)
	}
	w.write("manifests/vm-data/api.toml", manifest)
	return w
}

func TestSecretsArriveWholeAndShowNowhere(t *testing.T) {
	t.Parallel()
	w := canaryWorld(t)
	var output strings.Builder
	w.controller.Break("registry.example.test/shop/api:1.4.0", controller.Exits)
	r := w.run("apply", "--yes", "--verbose")
	if r.status != 1 || !strings.Contains(r.stdout, "PEM=(secret)") {
		t.Fatalf("want the container's last words:\n%s", r)
	}
	output.WriteString(r.String())
	w.controller.Mend("registry.example.test/shop/api:1.4.0")
	for _, args := range [][]string{
		{"plan", "--offline"}, {"plan"}, {"plan", "--format=json", "--out=saved.plan"},
		{"apply", "saved.plan", "--format=json"}, {"status"}, {"history", "1"},
	} {
		output.WriteString(w.must(args[0], append(args[1:], "--verbose")...).String())
	}
	w.checkHidden(output.String())

	containers := w.controller.Containers()
	env := containers[slices.IndexFunc(containers, func(c controller.Container) bool { return c.Service == "api" })].Env
	for name, want := range canaries() {
		u, err := url.Parse(env[name+"_IN_URL"])
		w.check(err)
		if inURL, _ := u.User.Password(); env[name] != want || inURL != want {
			t.Errorf("%s arrived as %q and in a URL as %q, want %q", name, env[name], inURL, want)
		}
	}
	w.converge()
}

// hostedCanaryWorld has canaries in Infisical and in the bootstrap file, which travel in env and in files.
func hostedCanaryWorld(t *testing.T) *world {
	w := hostedWorld(t, func(w *world) { w.manifest("vm-b", "app", "app:1", appKey, `files."/key".content = "${secrets.PEM}"`) })
	w.setSecret("APP_KEY", canaries()["JSON"])
	w.setSecret("PEM", canaries()["PEM"])
	w.expect(w.setBootstrap("DB_PASSWORD", canaries()["QUOTES"]), 0)
	w.expect(w.setBootstrap("PDNS_KEY", canaries()["DOLLAR"]), 0)
	w.expect(w.setBootstrap("ORCA_TOKEN", sandbox.ControllerToken+"-hosted"), 0)
	return w
}

// Each kind of request in turn is answered with an error that repeats it. A command
// cannot repeat more than its line, which any user of the host can see anyway.
func TestEchoedSecretsShowNowhere(t *testing.T) {
	t.Parallel()
	sent := map[string]string{"shop": "PEM", "hosted": "PDNS_KEY"}
	for name, prepare := range map[string]func(*testing.T) *world{"shop": canaryWorld, "hosted": hostedCanaryWorld} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, tally := prepare(t), newTally(t)
			echoed := map[string]bool{}
			var output, askedOfHosts strings.Builder
			for {
				var victim call
				stop := w.intercept(func(c call) sandbox.Fault {
					if c.system == onHosts {
						fmt.Fprintln(&askedOfHosts, c.text)
						return sandbox.None
					}
					if victim.text == "" && !echoed[c.kind()] {
						victim, echoed[c.kind()] = c, true
					}
					switch {
					case c.kind() == victim.kind():
						return sandbox.Echo
					case c.writes && !echoed[c.kind()]:
						return sandbox.Drop // if it were done now, it would never have its turn
					}
					return sandbox.None
				})
				r := w.run("apply", "--yes", "--verbose")
				stop()
				w.checkHidden(r.String())
				if victim.text == "" {
					break
				}
				output.WriteString(r.String())
				tally.add("echo", victim, r.status != 0)
			}
			w.checkHidden(askedOfHosts.String())
			if !regexp.MustCompile(`cannot serve.*\(secret\)`).MatchString(output.String()) {
				t.Error("no echo has arrived with a secret to hide")
			}
			if !strings.Contains(fmt.Sprint(echoed), "POST /api/v1/secrets/"+sent[name]+"__") {
				t.Errorf("the request with the value of %s was not echoed", sent[name])
			}
			w.converge()
		})
	}
}
