// Package channel has what sinks and sources share with the channels under them.
package channel
