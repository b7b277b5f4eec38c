package byterange

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"
)

const seamLength = 4 << 10

// A seam is the last bytes read, which are fetched again and compared when the
// ETag alone cannot tell two versions apart. A nil seam keeps nothing.
type seam struct{ tail []byte }

// seamFor returns a seam if the resource could change again under the same ETag.
// nginx makes its ETag from the size and the whole second of the last change,
// so that is so for as long as that second lasts.
func seamFor(resp *http.Response, etag string) *seam {
	modified, err := http.ParseTime(resp.Header.Get("Last-Modified"))
	if err != nil || !strings.Contains(etag, strconv.FormatInt(modified.Unix(), 16)) {
		return nil
	}
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil && date.After(modified) {
		return nil
	}
	return new(seam)
}

func (s *seam) length() int64 {
	if s == nil {
		return 0
	}
	return int64(min(len(s.tail), seamLength))
}

func (s *seam) add(read []byte) {
	if s == nil {
		return
	}
	if len(s.tail) >= 2*seamLength {
		s.tail = append(s.tail[:0], s.tail[len(s.tail)-seamLength:]...)
	}
	s.tail = append(s.tail, read[max(0, len(read)-seamLength):]...)
}

// matches takes the seam from the start of a body, and reports whether it is the same.
func (s *seam) matches(body io.Reader) (bool, error) {
	if s.length() == 0 {
		return true, nil
	}
	again := make([]byte, s.length())
	_, err := io.ReadFull(body, again)
	return err == nil && bytes.HasSuffix(s.tail, again), err
}
