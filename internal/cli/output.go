package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

var errOutput = errors.New("cannot write the output")

// page collects a command's text. Whatever goes in is escaped, because names, tags and client
// ids are other people's text, and may be shown on a terminal.
type page struct {
	columns *tabwriter.Writer
}

// row adds a line of cells, which line up with those of the rows next to it.
func (p page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = escape(fmt.Sprint(cell))
	}
	_, _ = fmt.Fprintln(p.columns, strings.Join(texts, "\t")) // into memory
}

func (p page) line(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

// print writes a result: value as JSON with --json, and otherwise what describe puts on a page.
func (a *app) print(value any, describe func(page)) error {
	if a.json {
		return writeJSON(a.stdout, value)
	}
	var text bytes.Buffer
	p := page{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	describe(p)
	_ = p.columns.Flush()
	return write(a.stdout, text.Bytes())
}

// note writes a line to stderr, where a failure to write has nowhere to be reported.
func (a *app) note(format string, args ...any) {
	_, _ = fmt.Fprintln(a.stderr, escape(fmt.Sprintf(format, args...)))
}

func write(w io.Writer, text []byte) error {
	if _, err := w.Write(text); err != nil {
		return fmt.Errorf("%w: %w", errOutput, err)
	}
	return nil
}

func writeJSON(w io.Writer, value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// JSON lets DEL and the C1 controls through, and terminals obey some of those.
	safe := make([]byte, 0, encoded.Len())
	for _, r := range encoded.String() {
		if r >= 0x7F && isControl(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	return write(w, safe)
}

func isControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// escape spells out control characters and bytes that are not UTF-8, as Go would.
func escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		piece := text[:size]
		if isControl(r) || (r == utf8.RuneError && size == 1) {
			piece = strings.Trim(strconv.Quote(piece), `"`)
		}
		out.WriteString(piece)
		text = text[size:]
	}
	return out.String()
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// wasClosed reports whether the process was started with this stream closed (`>&-`). Writes
// to it succeed all the same, because Go's runtime puts /dev/null there. It opens that for reading
// and writing, whereas a shell's `>/dev/null` only writes.
func wasClosed(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, statErr := file.Stat()
	null, nullErr := os.Stat(os.DevNull)
	flags, flagsErr := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	return errors.Join(statErr, nullErr, flagsErr) == nil && os.SameFile(info, null) && flags&unix.O_ACCMODE == unix.O_RDWR
}

const absent = "-"

func formatTime(t time.Time) string {
	if t.IsZero() {
		return absent
	}
	return t.Local().Format("2006-01-02T15:04:05.000Z07:00")
}

func formatOffset(offset *int64) string {
	if offset == nil {
		return absent
	}
	return strconv.FormatInt(*offset, 10)
}

func yesNo(on bool) string {
	if on {
		return "yes"
	}
	return "no"
}

// counted writes "1 queue" or "2 queues".
func counted[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
