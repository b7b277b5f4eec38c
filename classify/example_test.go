package classify_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/steady-http/steady/classify"
)

// This API reports overload in the body of a 400.
func ExampleClassifier() {
	var classifier classify.Classifier = func(req *http.Request, resp *http.Response, err error) classify.Verdict {
		if err == nil && resp.StatusCode == http.StatusBadRequest && bytes.Contains(classify.Peek(resp, 512), []byte("Throttled")) {
			return classify.Transient
		}
		return classify.Default(req, resp, err)
	}

	req, _ := http.NewRequest(http.MethodGet, "https://api.example.com/items", nil)
	resp := &http.Response{StatusCode: http.StatusBadRequest, Body: io.NopCloser(strings.NewReader(`{"code":"Throttled"}`))}
	verdict := classifier(req, resp, nil)
	body, _ := io.ReadAll(resp.Body)
	fmt.Println(verdict, string(body))
	// Output: transient {"code":"Throttled"}
}

func ExampleRetryAfter() {
	fmt.Println(classify.RetryAfter(http.Header{"Retry-After": {"1.5"}}))
	fmt.Println(classify.RetryAfter(http.Header{
		"Date":        {"Wed, 21 Oct 2015 07:28:00 GMT"},
		"Retry-After": {"Wed, 21 Oct 2015 07:30:00 GMT"},
	}))
	// Output:
	// 1.5s true
	// 2m0s true
}
