package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/flight"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

// A degradedStore has lost one server of three, and lists "damaged" with a broken label.
type degradedStore struct {
	plugins.Store
	down *atomic.Bool
}

func (s degradedStore) Status(context.Context) (plugins.StoreStatus, error) {
	if s.down.Load() {
		return plugins.StoreStatus{}, plugins.Permanent(errors.New("no leader"))
	}
	return plugins.StoreStatus{Servers: 3, Missing: []string{"nats-2"}}, nil
}

func (s degradedStore) List(ctx context.Context) ([]plugins.Volume, error) {
	volumes, err := s.Store.List(ctx)
	for i := range volumes {
		volumes[i].Replicas, volumes[i].Missing = 3, 1
		if volumes[i].Name == "damaged" {
			volumes[i].Label = "{"
		}
	}
	return volumes, err
}

func degradedRig(t *testing.T) (r *rig, down *atomic.Bool) {
	t.Helper()
	down = new(atomic.Bool)
	r = newRig(t, Config{}, func(store plugins.Store) plugins.Store { return degradedStore{store, down} })
	r.commit(r.begin("damaged", 1))
	r.commit(r.begin("whole", 1))
	return r, down
}

func TestAMissingServerShowsWhileTheGatewayStaysHealthy(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	t.Parallel()
	r, down := degradedRig(t)
	for path, texts := range map[string][]string{
		"/healthz":     {`{"status":"ok","servers":3,"servers_up":2,"missing_servers":["nats-2"]}`},
		"/status.json": {`"copies":2,"replicas":3`, `"missing_servers":["nats-2"]`},
		"/metrics": {
			"weir_store_up 1", "weir_store_servers 3", "weir_store_servers_up 2", `weir_store_server_missing{server="nats-2"} 1`,
			`weir_stored_copies{exchange="whole"} 2`, `weir_stored_replicas{exchange="whole"} 3`, `weir_stored_unreadable{exchange="damaged"} 1`,
		},
	} {
		code, body := r.get(path)
		for _, text := range texts {
			if code != http.StatusOK || !strings.Contains(body, text) {
				t.Errorf("%s gives %d without %s: %s", path, code, text, body)
			}
		}
	}
	r.until("logged the loss", func() bool { return strings.Contains(r.logged(), `is missing" server=nats-2`) })

	down.Store(true)
	if code, body := r.get("/healthz"); code != http.StatusServiceUnavailable || strings.Contains(body, "servers") {
		t.Errorf("with the store down, /healthz gives %d: %s", code, body)
	}
}

func TestListFlightsShowsAnUnreadableExchange(t *testing.T) {
	t.Parallel()
	r, _ := degradedRig(t)
	client := r.dial()
	list := testkit.Must(client.ListFlights(t.Context(), new(flight.Criteria)))
	damaged, whole := testkit.Must(list.Recv()), testkit.Must(list.Recv())
	if _, err := list.Recv(); !errors.Is(err, io.EOF) || whole.GetTotalRecords() != 1 || len(whole.GetAppMetadata()) > 0 {
		t.Errorf("the list ends with %v and %v", whole, err)
	}
	if damaged.GetFlightDescriptor().GetPath()[0] != "damaged" || damaged.GetTotalRecords() != -1 || !strings.HasPrefix(string(damaged.GetAppMetadata()), `{"error":"`) {
		t.Errorf("it lists %v", damaged)
	}
	if _, err := testkit.Must(client.DoGet(t.Context(), damaged.GetEndpoint()[0].GetTicket())).Recv(); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("its endpoint gives %v", err)
	}
}

func TestARefusedTokenIsLoggedButNotShown(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Token: "horse"}, nil)
	code, _ := r.get("/metrics?token=staple")
	_, err := r.dial().GetFlightInfo(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer staple"), pathTo("x"))
	if code != http.StatusUnauthorized || status.Code(err) != codes.Unauthenticated {
		t.Errorf("got %d and %v", code, err)
	}
	log := r.logged()
	for _, door := range []string{"http", "flight"} {
		if !strings.Contains(log, `WARN msg="a token was missing or wrong" door=`+door+" client=127.0.0.1:") {
			t.Errorf("the log has no refusal by %s: %s", door, log)
		}
	}
	if strings.Contains(log, "horse") || strings.Contains(log, "staple") {
		t.Errorf("the log shows a token: %s", log)
	}
}
