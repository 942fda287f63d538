package storage

import "net/http"

// LoopbackOnly puts the download guard in front of a test's transport.
func LoopbackOnly(next http.RoundTripper) http.RoundTripper { return loopbackOnly{next} }
