package openstack

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"go.yaml.in/yaml/v3"
)

type credentials struct {
	auth     gophercloud.AuthOptions
	endpoint gophercloud.EndpointOpts
	tls      *tls.Config
	entry    string // of clouds.yaml, or "" for the OS_* variables
}

// login authenticates in one request.
func login(ctx context.Context, cfg Config, entry, cluster string) (*api, error) {
	creds, err := loadCredentials(cfg.Getenv, cmp.Or(entry, cfg.Getenv("OS_CLOUD")))
	if err != nil {
		return nil, err
	}
	client, err := openstack.NewClient(creds.auth.IdentityEndpoint)
	if err != nil {
		return nil, fmt.Errorf("%s is not a URL", creds.setting("OS_AUTH_URL", "auth.auth_url"))
	}
	client.UserAgent.Prepend("orca")
	client.HTTPClient = *cfg.HTTP
	if t := creds.tls; t.RootCAs != nil || t.Certificates != nil || t.InsecureSkipVerify {
		if cfg.HTTPWithTLS == nil {
			return nil, errors.New("the credentials have TLS settings, which this HTTP client cannot take")
		}
		client.HTTPClient = *cfg.HTTPWithTLS(t)
	}
	if err := openstack.AuthenticateV3(ctx, client, &creds.auth, gophercloud.EndpointOpts{}); err != nil {
		return nil, creds.loginError(err)
	}
	var project *tokens.Project
	switch token := client.GetAuthResult().(type) {
	case tokens.CreateResult:
		project, err = token.ExtractProject()
	case tokens.GetResult:
		project, err = token.ExtractProject()
	}
	if err != nil || project == nil {
		return nil, fmt.Errorf("the login gave no project: check %s", creds.setting("OS_PROJECT_ID", "auth.project_id"))
	}
	return newAPI(client, creds.endpoint, session{project: project.ID, cluster: cluster, poll: cfg.Poll})
}

// loginError leaves out the body of Keystone's answer, which may repeat the password.
func (c *credentials) loginError(err error) error {
	if refused, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err); ok {
		err = fmt.Errorf("%d %s", refused.Actual, http.StatusText(refused.Actual))
		if refused.Actual == http.StatusUnauthorized {
			err = fmt.Errorf("%w: check %s", err, c.setting("the OS_* variables", "auth"))
		}
	}
	return fmt.Errorf("logging in at %s: %w", c.auth.IdentityEndpoint, err)
}

func loadCredentials(getenv func(string) string, entry string) (*credentials, error) {
	options := []clouds.ParseOption{
		clouds.WithRegion(getenv("OS_REGION_NAME")), clouds.WithEndpointType(getenv("OS_INTERFACE")),
		clouds.WithCACertPath(getenv("OS_CACERT")),
		clouds.WithClientCertPath(getenv("OS_CERT")), clouds.WithClientKeyPath(getenv("OS_KEY")),
	}
	if entry != "" {
		options = append(options, clouds.WithCloudName(entry), clouds.WithLocations(cloudsFiles(getenv)...))
	} else {
		// Gophercloud's own reader of the variables is tied to the process and
		// knows neither TLS settings nor a user's domain, so they go in as a file.
		file, err := yaml.Marshal(clouds.Clouds{Clouds: map[string]clouds.Cloud{"env": {AuthInfo: authFromEnv(getenv)}}})
		if err != nil {
			return nil, err
		}
		options = append(options, clouds.WithCloudName("env"), clouds.WithCloudsYAML(bytes.NewReader(file)))
	}
	c := &credentials{entry: entry}
	if err := c.parse(options); err != nil {
		return nil, fmt.Errorf("loading credentials: %w", err)
	}
	c.narrow()
	return c, c.check()
}

func (c *credentials) parse(options []clouds.ParseOption) (err error) {
	defer func() {
		// Gophercloud 2.16 follows a nil pointer if the entry has no auth table.
		if recover() != nil {
			err = fmt.Errorf("%s is not set", c.setting("OS_AUTH_URL", "auth"))
		}
	}()
	c.auth, c.endpoint, c.tls, err = clouds.Parse(options...)
	return err
}

// cloudsFiles returns the places where the openstack command looks, in its order.
func cloudsFiles(getenv func(string) string) []string {
	if file := getenv("OS_CLIENT_CONFIG_FILE"); file != "" {
		return []string{file}
	}
	config := cmp.Or(getenv("XDG_CONFIG_HOME"), filepath.Join(getenv("HOME"), ".config"))
	return []string{"clouds.yaml", filepath.Join(config, "openstack", "clouds.yaml"), "/etc/openstack/clouds.yaml"}
}

func authFromEnv(getenv func(string) string) *clouds.AuthInfo {
	return &clouds.AuthInfo{
		AuthURL:                     getenv("OS_AUTH_URL"),
		Token:                       getenv("OS_TOKEN"),
		Username:                    getenv("OS_USERNAME"),
		UserID:                      getenv("OS_USER_ID"),
		Password:                    getenv("OS_PASSWORD"),
		ApplicationCredentialID:     getenv("OS_APPLICATION_CREDENTIAL_ID"),
		ApplicationCredentialName:   getenv("OS_APPLICATION_CREDENTIAL_NAME"),
		ApplicationCredentialSecret: getenv("OS_APPLICATION_CREDENTIAL_SECRET"),
		ProjectID:                   cmp.Or(getenv("OS_PROJECT_ID"), getenv("OS_TENANT_ID")),
		ProjectName:                 cmp.Or(getenv("OS_PROJECT_NAME"), getenv("OS_TENANT_NAME")),
		UserDomainID:                getenv("OS_USER_DOMAIN_ID"),
		UserDomainName:              getenv("OS_USER_DOMAIN_NAME"),
		ProjectDomainID:             getenv("OS_PROJECT_DOMAIN_ID"),
		ProjectDomainName:           getenv("OS_PROJECT_DOMAIN_NAME"),
		DomainID:                    getenv("OS_DOMAIN_ID"),
		DomainName:                  getenv("OS_DOMAIN_NAME"),
	}
}

// narrow picks one way to log in. The files that dashboards hand out name the
// same thing twice, by ID and by name, which gophercloud refuses.
func (c *credentials) narrow() {
	a := &c.auth
	if s := a.Scope; s != nil && s.ProjectName != "" {
		if s.DomainID == "" && s.DomainName == "" {
			s.DomainID, s.DomainName = a.DomainID, a.DomainName
		}
		if s.DomainID != "" {
			s.DomainName = ""
		}
	}
	switch {
	case c.application():
		a.Password, a.TokenID = "", ""
	case a.Password == "" && a.TokenID != "":
		a.Username, a.UserID, a.DomainID, a.DomainName = "", "", "", ""
	default:
		a.TokenID = ""
	}
	if a.UserID != "" {
		a.Username, a.DomainID, a.DomainName = "", "", ""
	}
	if a.DomainID != "" {
		a.DomainName = ""
	}
	a.AllowReauth = a.TokenID == "" // a token cannot renew itself
}

func (c *credentials) application() bool {
	a := &c.auth
	return a.ApplicationCredentialID != "" || a.ApplicationCredentialName != "" || a.ApplicationCredentialSecret != ""
}

// check names the first setting that is missing.
func (c *credentials) check() error {
	a := &c.auth
	missing := func(variable, key, more string) error {
		return fmt.Errorf("%s is not set%s", c.setting(variable, key), more)
	}
	password := !c.application() && a.TokenID == ""
	needsUser := a.UserID == "" && (password || c.application() && a.ApplicationCredentialID == "")
	switch {
	case a.IdentityEndpoint == "":
		advice := ": set the OS_* variables, or name an entry of clouds.yaml in OS_CLOUD or [cloud] name"
		return missing("OS_AUTH_URL", "auth.auth_url", advice)
	case c.endpoint.Region == "":
		return missing("OS_REGION_NAME", "region_name", ": one login serves several regions, so choose one")
	case c.application() && a.ApplicationCredentialSecret == "":
		return missing("OS_APPLICATION_CREDENTIAL_SECRET", "auth.application_credential_secret", "")
	case c.application() && a.ApplicationCredentialID == "" && a.ApplicationCredentialName == "":
		return missing("OS_APPLICATION_CREDENTIAL_ID", "auth.application_credential_id", "")
	case password && a.Password == "":
		return missing("OS_PASSWORD", "auth.password", ", and neither is a token or an application credential")
	case needsUser && a.Username == "":
		return missing("OS_USERNAME", "auth.username", "")
	case needsUser && a.DomainID == "" && a.DomainName == "":
		return missing("OS_USER_DOMAIN_NAME", "auth.user_domain_name", "")
	case password && a.Scope == nil:
		return missing("OS_PROJECT_ID", "auth.project_id", "")
	}
	return nil
}

// setting names a setting in the place that the credentials came from.
func (c *credentials) setting(variable, key string) string {
	if c.entry == "" {
		return variable
	}
	return fmt.Sprintf("%s of cloud %q in clouds.yaml", key, c.entry)
}
