// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package advice

import (
	"fmt"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// AdmissionModule is the Go module that a collector needs for the advice on a storm.
const AdmissionModule = "github.com/bulkhead-otel/bulkhead/extension/admissionextension"

// storm puts admission before a receiver's servers. A second config replaces a
// list whole, so the advice repeats the extensions and middlewares that are there.
func storm(t target) Advice {
	extensions, complete := t.ids("service::extensions", "")
	door := "admission"
	// Two of them would each take the whole budget.
	if i := slices.IndexFunc(extensions, func(id string) bool { return typeOf(id) == "admission" }); i >= 0 {
		door = extensions[i]
	}
	opening := "Too many requests were in flight: name"
	if t.foreseen {
		opening = "Name"
	}
	a := Advice{
		Text:  opening + " admission in the receiver's `middlewares`, so that it takes only as many as there is memory for.",
		Drops: "Requests that find no room within 3 s are told to retry, so only a client that gives up loses data. A request too large ever to fit is refused for good.",
	}
	if !slices.Contains(extensions, door) {
		a.settings = append(a.settings, t.defineAdmission(door), setting{[]string{"service", "extensions"}, scalars(append(extensions, door))})
	}
	if t.Config.Get("extensions::"+door+"::dry_run").Value == "true" {
		a.Text += " With `dry_run` it only counts."
		a.settings = append(a.settings, setting{[]string{"extensions", door, "dry_run"}, scalar("false")})
	}
	servers, known := t.servers()
	for _, server := range servers {
		middlewares, whole := t.ids(t.key(server+"middlewares"), "::id")
		complete = complete && whole
		if !slices.Contains(middlewares, door) {
			a.settings = append(a.settings, t.setNode(server+"middlewares", middlewareList(append([]string{door}, middlewares...))))
		}
	}

	switch {
	case len(a.settings) == 0:
		return Advice{Text: door + " is already before this receiver. Check that the ceiling in its first log line fits the memory limit, " +
			"set GOMEMLIMIT to about two thirds of that limit, and bound the number of connections in a proxy."}
	case !t.hasConfig() || !complete:
		a.Example = true
		a.Text += " Your lists of extensions and middlewares are not known, so add admission to them by hand."
	case !known:
		a.Example = true
		a.Text += " The key belongs beside the endpoint of each of the receiver's servers."
	case len(t.Config.Modules) > 0 && t.Config.Modules[AdmissionModule] == "":
		a.Example = true
		a.Text += " This collector was built without it, so first add " + AdmissionModule + " to its builder config."
	}
	return a
}

func (t target) defineAdmission(id string) setting {
	if t.limitNeedsStating() {
		return setting{[]string{"extensions", id, "memory", "assumed_limit_mib"}, scalar(strconv.FormatInt(t.Limit.Bytes/mib, 10))}
	}
	return setting{[]string{"extensions", id}, mapping()}
}

// servers lists the prefixes of the keys of a receiver's servers, and reports whether they are certain.
// Only those that are on may be named, as a key under another would open its port.
func (t target) servers() (prefixes []string, known bool) {
	isOTLP := typeOf(t.id) == "otlp" || t.id == "" && t.Component.Name == "otlpreceiver"
	if !isOTLP {
		return []string{""}, false
	}
	for _, protocol := range []string{"protocols::grpc", "protocols::http"} {
		if t.has(protocol) {
			prefixes = append(prefixes, protocol+"::")
		}
	}
	if len(prefixes) == 0 {
		return []string{"protocols::grpc::", "protocols::http::"}, false
	}
	return prefixes, true
}

// ids reads a list of components' ids, each of which is at suffix below its item. It reports whether it has them all.
func (c Collector) ids(list, suffix string) (ids []string, complete bool) {
	items := len(c.Config.Keys(list))
	for i := range items {
		if id := c.Config.Get(fmt.Sprintf("%s::%d%s", list, i, suffix)).Value; validID(id) {
			ids = append(ids, id)
		}
	}
	return ids, c.hasConfig() && c.Config.OmittedSettings == 0 && len(ids) == items
}

func middlewareList(ids []string) *yaml.Node {
	list := sequence()
	for _, id := range ids {
		list.Content = append(list.Content, mapping(entry{"id", scalar(id)}))
	}
	return list
}
