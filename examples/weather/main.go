// Weather is a dashboard that goes on showing the last good forecast while its
// API is down, and a placeholder for a city that it has never seen.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	api := httptestutil.NewServer(httptestutil.Config{})
	defer api.Close()

	lastGood, err := strategies.NewLastGood(strategies.LastGoodOptions{MaxBytes: 1 << 20, MaxAge: time.Hour, Public: true})
	if err != nil {
		return err
	}
	transport, err := steady.NewStandardTransport(func(o *steady.Options) {
		o.Retry.Delay = 10 * time.Millisecond
		o.Fallback.LastGood = lastGood
		o.Fallback.Func = func(*http.Request, *http.Response, error) (*http.Response, error) {
			return &http.Response{Body: io.NopCloser(strings.NewReader("no forecast"))}, nil
		}
	})
	if err != nil {
		return err
	}
	defer transport.Close()
	client := &http.Client{Transport: transport}

	for _, scene := range []struct {
		story  string
		answer http.Handler
		cities []string
	}{
		{"The API is up.", httptestutil.Respond(200, "sunny, 21 °C"), []string{"Lisbon"}},
		{"The API is down.", httptestutil.Status(503), []string{"Lisbon", "Oslo"}},
		{"The API is back.", httptestutil.Respond(200, "rain, 14 °C"), []string{"Lisbon", "Oslo"}},
	} {
		api.Script(scene.answer)
		fmt.Fprintln(out, scene.story)
		for _, city := range scene.cities {
			text, err := forecast(client, api.URL+"/"+city)
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "  %s: %s\n", city, text)
		}
	}
	return nil
}

func forecast(client *http.Client, url string) (string, error) {
	resp, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body) // only a body that is read whole is kept
	if age := resp.Header.Get("Age"); steady.IsFallback(resp) && age != "" {
		return fmt.Sprintf("%s (as of %s s ago)", text, age), err
	}
	return string(text), err
}
