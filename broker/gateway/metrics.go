package gateway

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/broker/monitor"
)

var (
	storeUpMetric    = prometheus.NewDesc("weir_store_up", "1 if the store works.", nil, nil)
	serversMetric    = prometheus.NewDesc("weir_store_servers", "Servers that the store should have.", nil, nil)
	serversUpMetric  = prometheus.NewDesc("weir_store_servers_up", "Those of them that are up and current.", nil, nil)
	missingMetric    = prometheus.NewDesc("weir_store_server_missing", "1 for a server that is down or behind.", []string{"server"}, nil)
	replicasMetric   = prometheus.NewDesc("weir_stored_replicas", "Copies that a stored exchange should have.", []string{"exchange"}, nil)
	copiesMetric     = prometheus.NewDesc("weir_stored_copies", "Those of them that are current.", []string{"exchange"}, nil)
	unreadableMetric = prometheus.NewDesc("weir_stored_unreadable", "1 for a stored exchange that cannot be read.", []string{"exchange"}, nil)
	runningMetric    = prometheus.NewDesc("weir_gateway_transfers", "Transfers that have a turn.", []string{"kind"}, nil)
	waitingMetric    = prometheus.NewDesc("weir_gateway_transfers_waiting", "Transfers that wait for one.", []string{"kind"}, nil)
	limitMetric      = prometheus.NewDesc("weir_gateway_transfers_limit", "How many may run at once.", []string{"kind"}, nil)
)

func (g *gateway) metricsHandler(page *statusPage) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		monitor.NewCollector(g.node), gatewayCollector{g.limits, page},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	// Two names may become one label, once made valid. That must not cost the rest.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// A gatewayCollector gives the metrics of the store and of the gateway's turns.
type gatewayCollector struct {
	limits
	page *statusPage
}

// Describe declares nothing, which leaves the metrics unchecked: which ones there are
// depends on the store.
func (gatewayCollector) Describe(chan<- *prometheus.Desc) {}

func (c gatewayCollector) Collect(to chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		for i, label := range labels {
			labels[i] = strings.ToValidUTF8(label, "?")
		}
		to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	for _, t := range []*turns{c.downloads, c.uploads} {
		gauge(runningMetric, int(t.running.Load()), t.what)
		gauge(waitingMetric, int(t.waiting.Load()), t.what)
		gauge(limitMetric, int(t.limit), t.what)
	}

	listing := c.page.catalog.current()
	if listing.StoreError == "" {
		gauge(storeUpMetric, 1)
	} else {
		gauge(storeUpMetric, 0)
	}
	if listing.Servers > 0 {
		gauge(serversMetric, listing.Servers)
		gauge(serversUpMetric, listing.Up)
	}
	for _, server := range listing.Missing {
		gauge(missingMetric, 1, server)
	}
	for _, x := range listing.Stored {
		if x.Error != "" {
			gauge(unreadableMetric, 1, x.Name)
			continue
		}
		gauge(replicasMetric, x.Replicas, x.Name)
		gauge(copiesMetric, x.Copies, x.Name)
	}
}
