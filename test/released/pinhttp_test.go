package released

import (
	"cmp"
	"encoding/json"
	"go/ast"
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/node"
)

func call(t *testing.T, method, url, body string) []byte {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+url, strings.NewReader(body))
	ok(t, err)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	ok(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if ok(t, err); response.StatusCode >= 300 {
		t.Fatalf("%s %s: %s: %s", method, url, response.Status, answer)
	}
	return answer
}

// schema and content are as much of OpenAPI as the description uses. A test of the routes holds it to real answers.
type schema struct {
	Ref                           string `json:"$ref"`
	Type, Format, ContentEncoding string
	Items, AdditionalProperties   *schema
	AnyOf                         []*schema
	Properties                    map[string]*schema
	Required                      []string
}

type content struct {
	Content map[string]struct{ Schema *schema }
}

func httpSurface(t *testing.T, _ []string) (f facts) {
	address := serve(t, nil).Admin
	var api struct {
		Paths map[string]map[string]struct {
			OperationID string
			Parameters  []struct {
				Name, In string
				Schema   *schema
			}
			RequestBody content
			Responses   map[string]content
		}
		Components struct{ Schemas map[string]*schema }
	}
	ok(t, json.Unmarshal(call(t, "GET", address+"/api/v1/openapi.json", ""), &api))
	for place, methods := range api.Paths {
		for method, o := range methods {
			route := strings.ToUpper(method) + " /api/v1" + place
			f.add("%s is %s", route, o.OperationID)
			for _, p := range o.Parameters {
				p.Schema.describe(&f, route+" "+p.In+" "+p.Name)
			}
			for media, body := range o.RequestBody.Content {
				body.Schema.describe(&f, route+" takes "+media)
				// An answer may gain a field that is always there, but a request may not gain one that it needs.
				f.add("%s needs %v", route, slices.Sorted(slices.Values(cmp.Or(api.Components.Schemas[path.Base(body.Schema.Ref)], body.Schema).Required)))
			}
			for code, answer := range o.Responses {
				for media, body := range answer.Content {
					body.Schema.describe(&f, route+" gives "+code+" "+media)
				}
			}
		}
	}
	for name, s := range api.Components.Schemas {
		s.describe(&f, name)
	}
	f.add("GET /readyz gives %s", strings.TrimSpace(string(call(t, "GET", address+"/readyz", ""))))
	return f
}

func (s *schema) describe(f *facts, name string) {
	if s == nil {
		return
	}
	for _, choice := range s.AnyOf {
		choice.describe(f, name+" may be")
	}
	f.add("%s", strings.Join(strings.Fields(name+" "+strings.TrimPrefix(s.Ref, "#/components/schemas/")+s.Type+" "+s.Format+s.ContentEncoding), " "))
	s.Items.describe(f, name+"[]")
	s.AdditionalProperties.describe(f, name+"{}")
	for field, property := range s.Properties {
		if property.describe(f, name+"."+field); slices.Contains(s.Required, field) {
			f.add("%s.%s is always there", name, field)
		}
	}
}

// metricCalls are the functions that make a series, with its kind and the start of its name.
var metricCalls = map[string][2]string{
	"Counter": {"counter"}, "Gauge": {"gauge"}, "Histogram": {"histogram"}, "counter": {"counter"}, "level": {"gauge"}, "histogram": {"histogram"},
	"archiveCounter": {"counter", "varve_archive_"}, "archiveGauge": {"gauge", "varve_archive_"},
}

// metricSurface takes names, kinds and labels from a scrape of a specimen. The source has the series that need more to happen.
func metricSurface(t *testing.T, _ []string) (f facts) {
	for _, file := range sourceOf(t, "internal/admin/*metrics.go") {
		ast.Inspect(file, func(n ast.Node) bool {
			if c, is := n.(*ast.CallExpr); is && len(c.Args) > 0 {
				if made, is := metricCalls[lastName(c.Fun)]; is && metricName(c.Args[0]) != "" {
					f.add("%s%s is a %s", made[1], metricName(c.Args[0]), made[0])
				}
			}
			return true
		})
	}
	all := specimens(t)
	specimen := all[slices.IndexFunc(all, func(s specimen) bool { return s.name == "first/trimmed" })]
	s := newSite(t, specimen.files, specimen.dir())
	address := serve(t, func(o *node.Options) {
		stored := s.options(leaderSettings)
		c := &stored.Config
		c.NameServicePort, c.BrokerPort, c.AdminPort, c.GRPCPort = 0, 0, 0, 0
		o.Config, o.FS, o.Now, o.ManualLayers = *c, s.disk, s.now, true
	}).Admin
	call(t, "POST", address+"/api/v1/topics/orders/messages", `{"body": "counted"}`)
	label := regexp.MustCompile(`[{,](\w+)="`)
	for _, line := range lines(call(t, "GET", address+"/metrics", "")) {
		words := strings.Fields(strings.Replace(line, "{", " {", 1))
		switch {
		case !strings.Contains(line, "varve_") && !strings.Contains(line, "rocketmq_"):
		case words[1] == "TYPE":
			f.add("%s is a %s", words[2], words[3])
		case words[0] != "#" && !strings.HasSuffix(words[0], "_sum") && !strings.HasSuffix(words[0], "_bucket"):
			for _, match := range label.FindAllStringSubmatch(line, -1) {
				f.add("%s has %s", words[0], match[1])
			}
		}
	}
	return f
}

func lastName(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	}
	return ""
}

// metricName is empty for one that is not written out.
func metricName(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.BasicLit:
		return strings.Trim(e.Value, `"`)
	case *ast.BinaryExpr:
		if rest := metricName(e.Y); lastName(e.X) == "tiered" && rest != "" {
			return "rocketmq_tiered_store_" + rest
		}
	}
	return ""
}
