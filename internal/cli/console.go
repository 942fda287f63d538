package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/fatih/color"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"idem.pve/internal/report"
	"idem.pve/internal/site"
	"idem.pve/pkg/pve"
)

// A console prints results on stdout, and messages on stderr. On a terminal the last line shows progress,
// and makes way for whatever else is printed.
type console struct {
	mu      sync.Mutex
	columns int   // of the terminal on stderr; 0 without one
	shown   int   // the width of the progress line
	lost    error // why some output was not written
}

func newConsole() *console {
	c := &console{}
	if fd := int(os.Stderr.Fd()); term.IsTerminal(fd) {
		if c.columns, _, _ = term.GetSize(fd); c.columns < 2 {
			c.columns = 80
		}
	}
	return c
}

func (c *console) write(to io.Writer, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draw("")
	// A reader such as head closes the pipe when it has seen enough, which is no error.
	if _, err := io.WriteString(to, text); err != nil && !errors.Is(err, syscall.EPIPE) {
		c.lost = err
	}
}

// finish returns the program's exit status: the given one, unless output was lost.
func (c *console) finish(status int) int {
	if c.lost == nil {
		return status
	}
	c.failure(report.OutputLost + c.lost.Error())
	return exitError
}

// stdout returns a writer for text that is safe to print as it is. finish reports its errors.
func (c *console) stdout() io.Writer {
	return textWriter(func(text string) { c.write(os.Stdout, text) })
}

// status replaces the progress line.
func (c *console) status(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draw(text)
}

func (c *console) draw(text string) {
	if text == "" && c.shown == 0 {
		return
	}
	line := []rune(report.Printable(strings.Join(strings.Fields(text), " ")))
	line = line[:min(len(line), c.columns-1)]
	fmt.Fprintf(os.Stderr, "\r%*s\r%s", c.shown, "", string(line))
	c.shown = len(line)
}

// watch has a run report its progress, if somebody is watching.
func (c *console) watch(opt *site.Options) {
	if c.columns == 0 {
		return
	}
	opt.OnStep = func(label, summary string) { c.status(label + ": " + summary + " ...") }
	opt.OnTask = func(task pve.UPID, line string) { c.status(task.Type() + " " + task.ID() + ": " + line) }
	opt.OnTransfer = func(label string, size int64) io.WriteCloser {
		if size == 0 {
			size = -1 // the bar cannot be empty
		}
		return progressbar.NewOptions64(size, progressbar.OptionSetDescription(label), progressbar.OptionShowBytes(true),
			progressbar.OptionShowCount(), progressbar.OptionUseIECUnits(true), progressbar.OptionSetWidth(20),
			progressbar.OptionSetTheme(progressbar.ThemeASCII), progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetWriter(textWriter(c.status)))
	}
}

// log returns a writer for whole lines on stderr.
func (c *console) log() io.Writer {
	return textWriter(func(text string) { c.write(os.Stderr, report.Printable(text)) })
}

type textWriter func(string)

func (w textWriter) Write(text []byte) (int, error) {
	w(string(text))
	return len(text), nil
}

func (c *console) say(line string) { c.write(os.Stdout, report.Printable(line)+"\n") }

func (c *console) warning(text string) { c.notice(color.FgYellow, "warning:", text) }
func (c *console) failure(text string) { c.notice(color.FgRed, "error:", text) }

func (c *console) notice(colour color.Attribute, word, text string) {
	if c.columns > 0 {
		word = color.New(colour, color.Bold).Sprint(word)
	}
	c.write(os.Stderr, word+" "+strings.ReplaceAll(report.Printable(text), "\n", "\n  ")+"\n")
}

var colours = map[report.Kind]color.Attribute{
	report.Heading: color.Bold, report.Added: color.FgGreen, report.Removed: color.FgRed, report.Altered: color.FgYellow,
}

func (c *console) diff(lines []report.Line) {
	if len(lines) == 0 {
		return
	}
	var text strings.Builder
	for _, line := range lines {
		if colour, ok := colours[line.Kind]; ok {
			line.Text = color.New(colour).Sprint(line.Text) // plain in a pipe or with NO_COLOR
		}
		text.WriteString(line.Text + "\n")
	}
	c.write(os.Stdout, text.String()+"\n")
}

func (c *console) json(value any) {
	if err := report.WriteJSON(c.stdout(), value, "  "); err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lost = err
	}
}
