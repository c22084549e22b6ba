package gateway

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

var errNoToken = errors.New("the token is missing or wrong; send the header 'authorization: Bearer TOKEN'")

// A token is what a client must show. The empty one admits everybody.
type token string

// admits compares digests, so that the time taken does not give away a length either.
func (t token) admits(authorization string) bool {
	scheme, shown, _ := strings.Cut(authorization, " ")
	got, want := sha256.Sum256([]byte(shown)), sha256.Sum256([]byte(t))
	return t == "" || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func (t token) guardHTTP(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A browser cannot send a bearer token, but asks its user for a password.
		if _, password, _ := r.BasicAuth(); !t.admits(r.Header.Get("Authorization")) && !t.admits("Bearer "+password) {
			w.Header()["Www-Authenticate"] = []string{"Bearer", `Basic realm="Weir: the token is the password"`}
			http.Error(w, "weir: "+errNoToken.Error(), http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// guardFlight is a tap, which sees only a call's headers. An interceptor would run
// after a stranger's message, of up to 1 GiB, had been read.
func (t token) guardFlight(ctx context.Context, call *tap.Info) (context.Context, error) {
	if !t.admits(strings.Join(call.Header.Get("authorization"), ",")) {
		return nil, status.Error(codes.Unauthenticated, errNoToken.Error())
	}
	return ctx, nil
}
