package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/tree"
)

// secrets returns the values of the environment's secret source. All are hidden
// from then on, wanted or not, since a server's message may hold any of them.
func (s *session) secrets(ctx context.Context, _ []string) (values secret.Values, err error) {
	if source := s.run.Env.Secrets; source.File != "" {
		values, err = s.readDotenv(source.File)
	} else {
		values, err = s.readInfisical(ctx, source)
	}
	s.values = values
	s.app.redactor.Add(slices.Collect(maps.Values(values))...)
	return values, multierror.Append(nil, err).ErrorOrNil()
}

func (s *session) value(name string) secret.Value { return s.values[name] }

func (s *session) readDotenv(file string) (secret.Values, error) {
	data, err := s.tree.ReadFile(file)
	if err != nil {
		return nil, resource.Hint(fmt.Errorf("the secrets file %s %w", file, err), tree.FileHint)
	}
	return secret.ParseDotenv(file, data)
}

func (s *session) readInfisical(ctx context.Context, source resource.SecretSource) (secret.Values, error) {
	a := s.app
	client := secret.Infisical{
		HTTP:         s.http,
		Token:        a.credential("INFISICAL_TOKEN"),
		ClientID:     a.Getenv("INFISICAL_UNIVERSAL_AUTH_CLIENT_ID"),
		ClientSecret: a.credential("INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET"),
	}
	variable := "INFISICAL_API_URL"
	if a.Getenv(variable) == "" && a.Getenv("INFISICAL_DOMAIN") != "" {
		variable = "INFISICAL_DOMAIN"
	}
	var err error
	client.URL, err = a.url(variable, "Infisical")
	errs := multierror.Append(nil, err)
	if client.Token.Reveal() == "" && (client.ClientID == "" || client.ClientSecret.Reveal() == "") {
		errs = multierror.Append(errs, resource.Hint(errors.New("there are no credentials for Infisical"),
			"Set INFISICAL_TOKEN, or INFISICAL_UNIVERSAL_AUTH_CLIENT_ID and INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET."))
	}
	project := cmp.Or(source.Project, a.Getenv("INFISICAL_PROJECT_ID"))
	if project == "" {
		errs = multierror.Append(errs, unset("INFISICAL_PROJECT_ID", "Set it, or project under [secrets] in "+tree.OverlayFile(s.run.Env.Name)+"."))
	}
	if errs.ErrorOrNil() != nil {
		return nil, errs
	}
	return client.List(ctx, project, source.Environment, source.Path)
}
