package powerdns

// The owner of a record set is a comment on it, written by the same PATCH as
// its records:
//
//	orca/v1 cluster=shop-prod for=portal
//
// A comment outlasts an edit of the records by hand, so such an edit shows as
// drift. Writing comments replaces all of them, so other people's are sent again.

import (
	"net/url"
	"slices"
	"strings"

	pdns "github.com/joeig/go-powerdns/v3"
)

const (
	markAccount = "orca"
	markPrefix  = "orca/"
	markVersion = markPrefix + "v1"
)

// A mark is an ownership comment. The zero mark says that nobody owns the set.
type mark struct {
	cluster string
	service string // the service from which the set was derived, if any
}

func (m mark) String() string {
	if m.cluster == "" {
		return markVersion + " released"
	}
	s := markVersion + " cluster=" + url.QueryEscape(m.cluster)
	if m.service != "" {
		s += " for=" + url.QueryEscape(m.service)
	}
	return s
}

func isMark(c pdns.Comment) bool {
	return pdns.StringValue(c.Account) == markAccount && strings.HasPrefix(pdns.StringValue(c.Content), markPrefix)
}

// markOf returns the mark among the comments. Marks that this version cannot
// read, or that disagree, give an owner which no cluster can be.
func markOf(comments []pdns.Comment) mark {
	var marks []mark
	for _, c := range comments {
		if isMark(c) {
			marks = append(marks, parseMark(*c.Content))
		}
	}
	marks = slices.Compact(marks)
	switch len(marks) {
	case 0:
		return mark{}
	case 1:
		return marks[0]
	}
	return mark{cluster: "(several)"}
}

func parseMark(comment string) mark {
	version, fields, _ := strings.Cut(comment, " ")
	values, err := url.ParseQuery(strings.ReplaceAll(fields, " ", "&"))
	if version != markVersion || err != nil {
		return mark{cluster: "(unknown, marked " + version + ")"}
	}
	return mark{cluster: values.Get("cluster"), service: values.Get("for")}
}

// among returns the comments with m in place of any other mark.
func (m mark) among(comments []pdns.Comment) []pdns.Comment {
	others := slices.DeleteFunc(slices.Clone(comments), isMark)
	for i := range others {
		others[i].Account = new(pdns.StringValue(others[i].Account)) // the server demands one
	}
	return append(others, pdns.Comment{Account: new(markAccount), Content: new(m.String())})
}
