package backup

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// format is the version of the manifest, and of the folder that it describes.
const format = 1

// A manifest lists all that is in a backup.
type manifest struct {
	exchanges []exchange
	leftOut   []omission
}

// An exchange is the copy of one stored exchange.
type exchange struct {
	Query      string               `json:"query,omitempty"`
	ID         string               `json:"id"`
	Producers  int                  `json:"producers"`
	Partitions int                  `json:"partitions"`
	Route      sinks.Route          `json:"route"`
	Order      arrowblock.Order     `json:"order,omitempty"`
	SortBy     []arrowblock.SortKey `json:"sort_by,omitempty"`
	Expires    time.Time            `json:"expires,omitzero"`
	Continuous *feed                `json:"continuous,omitempty"`
	// Pending has, in order, the producers that had not committed.
	Pending []int     `json:"pending"`
	Saved   time.Time `json:"saved"`
	// Folder holds the files. It is made up, since an exchange's name may be any text.
	Folder string `json:"folder"`
	Schema file   `json:"schema"`
	// Channels has those with rows, ordered by producer and then by partition.
	Channels []channel `json:"channels"`
}

// A channel is the rows that one producer sent to one partition.
type channel struct {
	Producer  int `json:"producer"`
	Partition int `json:"partition"`
	file
}

// A file is an Arrow IPC stream in an exchange's folder.
type file struct {
	Name  string `json:"file"`
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`
	XXH3  string `json:"xxh3"`
}

// An omission is an exchange that existed, and of which the backup has no copy.
type omission struct {
	Name  string `json:"name"`
	Error string `json:"error"`
}

// envelope is the manifest's file. The lists stay text until their checksum has
// been checked, as one changed digit of a seed would still be valid JSON.
type envelope struct {
	Format    int             `json:"format"`
	XXH3      string          `json:"xxh3"`
	Exchanges json.RawMessage `json:"exchanges"`
	LeftOut   json.RawMessage `json:"left_out"`
}

const schemaFile = "schema.arrows"

var exchangeFolder = regexp.MustCompile(`^exchange-[A-Z2-7]{16}$`)

func channelFile(producer, partition int) string {
	return fmt.Sprintf("part-%05d-producer-%05d.arrows", partition, producer)
}

func compareChannels(a, b channel) int {
	return cmp.Or(cmp.Compare(a.Producer, b.Producer), cmp.Compare(a.Partition, b.Partition))
}

func checksum(sum uint64) string { return fmt.Sprintf("%016x", sum) }

// checksum leaves out white space, which a checkout on Windows may change.
func (e envelope) checksum() string {
	var text bytes.Buffer
	_ = json.Compact(&text, e.Exchanges) // these fail only for a missing list, and the sum then differs
	_ = json.Compact(&text, e.LeftOut)
	return checksum(xxh3.Hash(text.Bytes()))
}

func (m manifest) encode() ([]byte, error) {
	exchanges, err := json.Marshal(append([]exchange{}, m.exchanges...))
	if err != nil {
		return nil, err
	}
	leftOut, _ := json.Marshal(append([]omission{}, m.leftOut...)) // strings cannot fail
	e := envelope{Format: format, Exchanges: exchanges, LeftOut: leftOut}
	e.XXH3 = e.checksum()
	text, err := json.MarshalIndent(e, "", "  ")
	return append(text, '\n'), err
}

// parseManifest reads the file at path, which holds text.
func parseManifest(path string, text []byte) (m manifest, err error) {
	var e envelope
	err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &e)
	switch {
	case e.Format > format: // whose other fields may not parse
		return m, fmt.Errorf("%w: %s has format %d, and this version of Weir reads up to %d; upgrade Weir", errors.ErrUnsupported, path, e.Format, format)
	case err != nil:
		return m, damaged(path, "it cannot be read as JSON in UTF-8: %v", err)
	case e.Format < 1:
		return m, damaged(path, "it has no format number")
	case e.XXH3 != e.checksum():
		return m, damaged(path, "its checksum does not match")
	}
	err = cmp.Or(json.Unmarshal(e.Exchanges, &m.exchanges), json.Unmarshal(e.LeftOut, &m.leftOut))
	if err == nil {
		err = m.validate()
	}
	if err != nil {
		return manifest{}, damaged(path, "%v", err)
	}
	return m, nil
}

// validate refuses what a backup never writes. Anybody can compute a checksum, so
// a manifest that matches its own may still name a path outside its folder.
func (m manifest) validate() error {
	seen := map[string]bool{}
	for _, x := range m.exchanges {
		if seen[x.name()] {
			return fmt.Errorf("it lists exchange %q twice", x.name())
		}
		seen[x.name()] = true
		if err := x.validate(); err != nil {
			return err
		}
	}
	return nil
}

func (x exchange) validate() error {
	wrong := func(what string) error { return fmt.Errorf("exchange %q has a wrong %s", x.name(), what) }
	switch {
	case min(x.Producers, x.Partitions) < 1 || max(x.Producers, x.Partitions) > broker.MaxPartitions:
		return wrong("number of producers or partitions")
	case !exchangeFolder.MatchString(x.Folder) || x.Schema.Name != schemaFile:
		return wrong("folder or schema file")
	case x.Continuous != nil && !x.Continuous.suits(x):
		return wrong("list of positions or readers")
	}
	for i, producer := range x.Pending {
		if producer < 0 || producer >= x.Producers || i > 0 && producer <= x.Pending[i-1] {
			return wrong("list of pending producers")
		}
	}
	for i, c := range x.Channels {
		exists := x.committed(c.Producer) && c.Partition >= 0 && c.Partition < x.Partitions
		if !exists || c.Name != channelFile(c.Producer, c.Partition) || i > 0 && compareChannels(x.Channels[i-1], c) >= 0 {
			return wrong(fmt.Sprintf("entry for the file %q", c.Name))
		}
	}
	return x.definition().Validate()
}

func (x exchange) name() string { return broker.Exchange{Query: x.Query, ID: x.ID}.Name() }

// definition leaves out the TTL, which depends on when the exchange is created.
func (x exchange) definition() broker.Exchange {
	ex := broker.Exchange{
		Query: x.Query, ID: x.ID, Stored: true, Route: x.Route, Order: x.Order, SortBy: x.SortBy,
		Producers: make([]string, x.Producers), Consumers: make([]string, x.Partitions),
	}
	if f := x.Continuous; f != nil {
		ex.Continuous, ex.RetainFor, ex.RetainBytes = true, f.RetainFor, f.RetainBytes
	}
	return ex
}

func (x exchange) expired() bool { return !x.Expires.IsZero() && !time.Now().Before(x.Expires) }

func (x exchange) committed(producer int) bool {
	return producer >= 0 && producer < x.Producers && !has(x.Pending, producer)
}

// channelsOf returns the channels of one producer.
func (x exchange) channelsOf(producer int) []channel {
	from, _ := slices.BinarySearchFunc(x.Channels, channel{Producer: producer}, compareChannels)
	to, _ := slices.BinarySearchFunc(x.Channels, channel{Producer: producer + 1}, compareChannels)
	return x.Channels[from:to]
}

// has reports whether a sorted list holds n.
func has(sorted []int, n int) bool {
	_, found := slices.BinarySearch(sorted, n)
	return found
}
