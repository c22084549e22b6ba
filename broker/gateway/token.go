package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"github.com/rs/cors"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

var errNoToken = errors.New("the token is missing or wrong; send the header 'authorization: Bearer TOKEN', or give it as the password of any user")

// A token is what a client must show. The empty one admits everybody.
type token string

// admits compares digests, so that the time taken does not give away a length either.
func (t token) admits(authorization string) bool {
	scheme, shown, _ := strings.Cut(authorization, " ")
	if strings.EqualFold(scheme, "Basic") { // all that a browser, or a client's own login, can send
		login, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(shown, "=")) // Arrow Go leaves out the padding
		scheme = "Bearer"
		_, shown, _ = strings.Cut(string(login), ":")
	}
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
		if !t.admits(r.Header.Get("Authorization")) {
			g.logRefusal("http", r.RemoteAddr)
			w.Header()["Www-Authenticate"] = []string{"Bearer", `Basic realm="Weir: the token is the password"`}
			message := errNoToken.Error()
			if strings.Contains(r.Header.Get("Accept"), "text/html") {
				message = "the token is missing or wrong; load the page again, and give the token as the password, under any user name"
			}
			http.Error(w, "weir: "+message, http.StatusUnauthorized)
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

// Handshake is how a client logs in with a password. It gets the token that it has just shown, to send
// with its later calls. With no token to check, it still needs one to send.
func (s *flightService) Handshake(ctx context.Context) error {
	arrived(ctx)
	return grpc.SendHeader(ctx, metadata.Pairs("authorization", "Bearer "+cmp.Or(s.Token, "none")))
}

// allowOrigins comes before the token, which a browser does not send when it asks what a page may do.
func (g *gateway) allowOrigins(next http.Handler) http.Handler {
	if len(g.CORSOrigins) == 0 { // which the library would take for any
		return next
	}
	return cors.New(cors.Options{
		AllowedOrigins: g.CORSOrigins, AllowedHeaders: []string{"Authorization", "Content-Type"},
		AllowedMethods: []string{http.MethodGet, http.MethodHead, http.MethodPut, http.MethodDelete},
	}).Handler(next)
}
