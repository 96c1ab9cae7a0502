// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package postmortem

import (
	"context"
	"fmt"
	"html"
	"image/color"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

func chromium(t *testing.T, args ...string) string {
	path, err := exec.LookPath("chromium")
	require.NoError(t, err, "this drill needs Chromium (Debian: chromium)")
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(),
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // Chromium does not start as root without it.
	}
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	return rig.Output(t, exec.CommandContext(ctx, path, append(flags, args...)...))
}

// widthOf counts the columns of a screenshot that hold a colour.
func widthOf(t *testing.T, screenshot string, want color.RGBA) (columns int) {
	f, err := os.Open(screenshot)
	require.NoError(t, err)
	defer f.Close()
	img, err := png.Decode(f)
	require.NoError(t, err)
	for x := range img.Bounds().Dx() {
		for y := range img.Bounds().Dy() {
			if color.RGBAModel.Convert(img.At(x, y)) == want {
				columns++
				break
			}
		}
	}
	return columns
}

func TestDrillChromium(t *testing.T) {
	table := rig.NewTable(t, "The page in Chromium")
	count := func(what, dom, pattern string, least, most int) {
		n := len(regexp.MustCompile(pattern).FindAllString(dom, -1))
		table.Check(what, fmt.Sprint(n), fmt.Sprintf("%d to %d", least, most), n >= least && n <= most)
	}

	_, _, url := restartAfterLeak(t)
	dom := chromium(t, "--dump-dom", url)
	count("headlines that name span_metrics", dom, `class="cause">The span_metrics connector grew`, 1, 1)
	count("deaths marked", dom, `class="death"`, 1, 1)
	count("snapshots under pressure marked", dom, `<circle class="pressure"`, 2, 50)
	count("references to other hosts", dom, `(src|href)="(https?:)?//`, 0, 0)
	for scheme, theme := range []struct {
		name  string
		curve color.RGBA
	}{{"dark", color.RGBA{0x74, 0xa7, 0xff, 0xff}}, {"light", color.RGBA{0x25, 0x63, 0xc9, 0xff}}} {
		screenshot := filepath.Join(t.TempDir(), "page.png")
		chromium(t, "--window-size=1100,900", fmt.Sprint("--blink-settings=preferredColorScheme=", scheme), "--screenshot="+screenshot, url)
		width := widthOf(t, screenshot, theme.curve)
		table.Check("pixels across the memory curve, "+theme.name, fmt.Sprint(width), "at least 600", width >= 600)
	}
	// Chromium's window cannot be as narrow as a phone, but a frame can.
	phone := rig.WriteFile(t, "phone.html", `<iframe width="360" srcdoc="`+html.EscapeString(dom)+`" onload="
		const page = this.contentDocument, width = page.documentElement.clientWidth;
		document.title = 'spill ' + (page.documentElement.scrollWidth - width) + ', death in view ' + (page.querySelector('.death').getBoundingClientRect().right <= width)
	"></iframe>`)
	title := regexp.MustCompile(`<title>(.*?)</title>`).FindStringSubmatch(chromium(t, "--dump-dom", "file://"+phone))
	require.NotNil(t, title)
	const fits = "spill 0, death in view true"
	table.Check("at 360 pixels", title[1], fits, title[1] == fits)

	const markup = `"><img src=x onerror=document.title=1><b id=bold>`
	dir, page := t.TempDir(), filepath.Join(t.TempDir(), "page.html")
	storetest.Leak(t, dir, 0, []string{"example.com/oddprocessor." + markup})
	rig.Output(t, cli(t, "report", dir, "--html", page))
	dom = chromium(t, "--dump-dom", "file://"+page)
	asText := strings.NewReplacer("<", "&lt;", ">", "&gt;").Replace(markup)
	count("a function named in markup, as text", dom, regexp.QuoteMeta(">oddprocessor."+asText+"</code>"), 1, 1)
	count("elements made of that name", dom, `<img src="|<b id="`, 0, 0)
}
