package backup

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit"
)

// released is a backup in format 1, which is never written again.
const released = "../../../integration/testdata/backup-1"

func releasedManifest() (manifest, []byte) {
	text := testkit.Must(os.ReadFile(filepath.Join(released, manifestFile)))
	return testkit.Must(parseManifest(manifestFile, text)), text
}

func TestNoCutOrChangedByteOfAManifestChangesItsMeaning(t *testing.T) {
	want, text := releasedManifest()
	for i := range len(text) - 1 { // the last is a newline
		changed := slices.Clone(text)
		changed[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{text[:i], changed} {
			got, err := parseManifest(manifestFile, damaged)
			if err != nil {
				wantText(t, err, manifestFile)
			} else if !reflect.DeepEqual(got, want) {
				t.Errorf("damage at byte %d gives %+v", i, got)
			}
		}
	}
}

func TestAManifestMayBeSavedAsOnWindows(t *testing.T) {
	want, text := releasedManifest()
	text = append([]byte("\uFEFF"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)
	if got, err := parseManifest(manifestFile, text); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestANewerFormatIsRefusedByItsNumber(t *testing.T) {
	_, err := parseManifest(manifestFile, []byte(`{"xxh3": [], "format": 2}`))
	wantText(t, err, "format 2", "upgrade")
}

func TestAManifestWithTheRightChecksumIsStillChecked(t *testing.T) {
	for what, change := range map[string]func(m *manifest, x *exchange){
		"a folder outside":        func(_ *manifest, x *exchange) { x.Folder = "../" + x.Folder },
		"a schema outside":        func(_ *manifest, x *exchange) { x.Schema.Name = "../" + schemaFile },
		"rows outside":            func(_ *manifest, x *exchange) { x.Channels[0].Name = "/" + x.Channels[0].Name },
		"a channel twice":         func(_ *manifest, x *exchange) { x.Channels = append(x.Channels, x.Channels[0]) },
		"a partition too far":     func(_ *manifest, x *exchange) { x.Partitions = 1 },
		"rows of a pending one":   func(_ *manifest, x *exchange) { x.Pending = []int{0} },
		"an unknown pending one":  func(_ *manifest, x *exchange) { x.Pending = []int{9} },
		"countless producers":     func(_ *manifest, x *exchange) { x.Producers = 1 << 30 },
		"a route that is unknown": func(_ *manifest, x *exchange) { x.Route.Kind = "scenic" },
		"no name":                 func(_ *manifest, x *exchange) { x.ID = "" },
		"an exchange twice":       func(m *manifest, x *exchange) { m.exchanges = append(m.exchanges, *x) },
	} {
		m, _ := releasedManifest()
		change(&m, &m.exchanges[0])
		if _, err := parseManifest(manifestFile, testkit.Must(m.encode())); !errors.Is(err, weir.ErrCorrupt) {
			t.Errorf("%s: got %v", what, err)
		}
	}
}
