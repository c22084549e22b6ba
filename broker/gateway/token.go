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

// logRefusal leaves out what was shown, which may be the secret of another service.
func (g *gateway) logRefusal(door, client string) {
	g.Logger.Warn("a token was missing or wrong", "door", door, "client", client)
}

func (g *gateway) guardHTTP(next http.Handler) http.Handler {
	t := token(g.Token)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A browser cannot send a bearer token, but asks its user for a password.
		if _, password, _ := r.BasicAuth(); !t.admits(r.Header.Get("Authorization")) && !t.admits("Bearer "+password) {
			g.logRefusal("http", r.RemoteAddr)
			w.Header()["Www-Authenticate"] = []string{"Bearer", `Basic realm="Weir: the token is the password"`}
			http.Error(w, "weir: "+errNoToken.Error(), http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// guardFlight is a tap, which sees only a call's headers. An interceptor would run
// after a stranger's message had been read.
func (g *gateway) guardFlight(ctx context.Context, call *tap.Info) (context.Context, error) {
	if !token(g.Token).admits(strings.Join(call.Header.Get("authorization"), ",")) {
		g.logRefusal("flight", clientOf(ctx).String())
		return nil, status.Error(codes.Unauthenticated, errNoToken.Error())
	}
	return g.beginCall(ctx), nil
}
