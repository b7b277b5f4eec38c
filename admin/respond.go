package admin

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

func setContentType(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

type problem struct {
	Error string `json:"error"`
}

func writeJSON[T problem | listing | healthReport](w http.ResponseWriter, status int, body T) {
	setContentType(w, "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the reader has gone
}

func fail(w http.ResponseWriter, status int, message string) { writeJSON(w, status, problem{message}) }

// allow reports whether the request has one of the methods, and answers it if not.
func allow(w http.ResponseWriter, r *http.Request, methods ...string) bool {
	if slices.Contains(methods, r.Method) {
		return true
	}
	w.Header().Set("Allow", strings.Join(methods, ", "))
	fail(w, http.StatusMethodNotAllowed, "use "+methods[0])
	return false
}
