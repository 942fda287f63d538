package job

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"idem.pve/internal/option"
	"idem.pve/internal/report"
)

// DebugVariable names the environment variable that logs each request: a boolean, or a file to append to.
const DebugVariable = "IDEM_PVE_DEBUG"

// DebugLog returns where the value of DebugVariable sends the log: to a file, to usual, or nowhere (nil).
func DebugLog(setting string, usual io.Writer) (io.Writer, error) {
	switch on, err := option.Bool.Parse(nil, setting); {
	case setting == "" || on == "0":
		return nil, nil
	case err == nil:
		return usual, nil
	}
	if _, err := logFile(setting).Write(nil); err != nil {
		return nil, fmt.Errorf("%s: %w; set it to 1, or to a file that can be written", DebugVariable, err)
	}
	return logFile(setting), nil
}

// A logFile is opened for each line, so that parallel forks can share it and nobody has to close it.
type logFile string

func (path logFile) Write(line []byte) (int, error) {
	file, err := os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Write(line)
}

// Hiding returns a writer that hides secrets in each line on its way to log, or nil if log is nil.
func Hiding(log io.Writer, secrets *report.Secrets) io.Writer {
	if log == nil {
		return nil
	}
	return hidingWriter{log, secrets}
}

type hidingWriter struct {
	log     io.Writer
	secrets *report.Secrets
}

func (w hidingWriter) Write(line []byte) (int, error) {
	_, err := io.WriteString(w.log, w.secrets.Hide(string(line)))
	return len(line), err
}

// Interruptible returns a context that SIGINT and SIGTERM cancel, so that a task can say what it leaves running.
// A second signal ends the process at once.
func Interruptible() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
