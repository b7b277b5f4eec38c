package monitoring

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady/integration/internal/program"
)

// startChromium returns the context of a headless browser.
func startChromium(t *testing.T) context.Context {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(program.Find(t, "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // as root it will not start with one
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	require.NoError(t, chromedp.Do(ctx))
	return ctx
}

// A tab answers every dialog, and notes dialogs and what the console says.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu               sync.Mutex
	decline          bool
	dialogs, console []string
}

func openTab(browser context.Context, t *testing.T, url string) *tab {
	ctx, closeTab := chromedp.NewContext(browser)
	b := &tab{t: t, ctx: ctx}
	dialogs, console := chromedp.Events(ctx, page.JavascriptDialogOpening), chromedp.Console(ctx)
	var listeners sync.WaitGroup
	t.Cleanup(func() { closeTab(); listeners.Wait() })
	listeners.Go(func() {
		for dialog, err := range dialogs {
			if err != nil {
				return
			}
			b.mu.Lock()
			b.dialogs = append(b.dialogs, dialog.Message)
			accept := !b.decline
			b.mu.Unlock()
			if _, err := chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: accept}); err != nil {
				return
			}
		}
	})
	listeners.Go(func() {
		for message, err := range console {
			if err != nil {
				return
			}
			b.mu.Lock()
			b.console = append(b.console, message.Text)
			b.mu.Unlock()
		}
	})
	b.do(chromedp.Navigate(url))
	return b
}

func (b *tab) noted() (dialogs, console []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.dialogs), slices.Clone(b.console)
}

func (b *tab) declineDialogs() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.decline = true
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(b.t, err)
	return result
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	run(b, chromedp.Steps(steps...))
}

func evaluate[T any](b *tab, expression string) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](expression))
}

// await polls from outside, since the page's policy forbids polling by eval.
func (b *tab) await(condition string) {
	b.t.Helper()
	waitFor(b.t, condition, func() bool {
		ctx, cancel := context.WithTimeout(b.ctx, 5*time.Second)
		defer cancel()
		holds, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
		return err == nil && holds // it fails during a navigation
	})
}

// awaitRefresh returns when the page's content has been replaced.
func (b *tab) awaitRefresh() {
	b.t.Helper()
	evaluate[bool](b, `document.querySelector("main").old = true`)
	b.await(`!document.querySelector("main").old`)
}

// click uses the mouse at a position, because a refresh may replace the element at any time.
func (b *tab) click(selector string) {
	b.t.Helper()
	at := evaluate[[2]float64](b, `{
		const element = document.querySelector(`+"`"+selector+"`"+`);
		element.scrollIntoView({block: "center"});
		const box = element.getBoundingClientRect();
		[box.x + box.width / 2, box.y + box.height / 2]
	}`)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

func (b *tab) texts(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, "[...document.querySelectorAll(`"+selector+"`)].map(e => e.textContent)")
}

func (b *tab) screenshot(name string) {
	b.t.Helper()
	require.NoError(b.t, os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), run(b, chromedp.CaptureScreenshot()), 0o600))
}
