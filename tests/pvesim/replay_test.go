package pvesim_test

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"mime/multipart"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
	"idem.pve/tests/pvesim/internal/storage"
)

type step struct {
	Method, Path, Auth, Encoding, Note string

	Params  json.RawMessage
	Headers params
	Upload  *struct {
		Filename, Kind string
		Size           int
	}

	Status int
	Reason string
	Body   any
	Task   *struct {
		ExitStatus string
		Log        []string
	}
	Varies bool
}

// TestReplay sends what was recorded from PVE's own code and expects the same answers. No route is left out.
// PVESIM_TRANSCRIPTS may name another folder of recordings.
func TestReplay(t *testing.T) {
	for _, file := range recordings(t, cmp.Or(os.Getenv("PVESIM_TRANSCRIPTS"), "testdata")) {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".json"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			var transcript struct{ Steps []step }
			require.NoError(t, json.Unmarshal(text, &transcript))
			r := newReplay(start(t, optionsFor(file, text)))
			for i, s := range transcript.Steps {
				r.play(s, fmt.Sprintf("step %d: %s %s %s", i, s.Method, s.Path, bytes.Join(bytes.Fields(s.Params), []byte(" "))))
			}
		})
	}
}

// recordings returns the transcripts in a folder and below it. cluster.json only describes where they start.
func recordings(t *testing.T, folder string) (files []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(folder+"/", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".json" && filepath.Base(path) != "cluster.json" {
			files = append(files, path)
		}
		return err
	}))
	require.NotEmpty(t, files)
	return files
}

// optionsFor returns the cluster that a transcript was recorded on.
func optionsFor(file string, text []byte) (options pvesim.Options) {
	if filepath.Base(filepath.Dir(file)) == "two-nodes" {
		options.Nodes = 2
	}
	if bytes.Contains(text, []byte("pass of the status daemon")) {
		options.TimeScale = 10 // It must pass only where the recording says so.
	}
	if bytes.Contains(text, []byte("is unreachable")) {
		options.TimeScale = 0.1 // The node's statistics must last for the next steps.
	}
	return options
}

type replay struct {
	*client
	callers map[string]*client
	matcher *matcher
	due     map[int]func() // what ends before a step, by its number
	step    int
}

func newReplay(c *client) *replay {
	r := &replay{client: c, matcher: newMatcher(), due: map[int]func(){}}
	c.sim.HoldHA(true) // It acts only where a note says so.
	r.callers = map[string]*client{"token": c, "none": c.with(nil), "root": c.withTicket(c.login(nil))}
	r.matcher.substitute("PASSWORD", c.sim.Env()["PVESIM_ROOT_PASSWORD"])
	r.matcher.substitute("http://127.0.0.1:8080", c.sim.Env()["PVESIM_FILES_URL"])
	var recorded struct {
		URLs []struct{ URL, SHA256 string }
	}
	text, err := os.ReadFile("testdata/transcripts/cluster.json")
	require.NoError(c.t, err)
	require.NoError(c.t, json.Unmarshal(text, &recorded))
	for _, u := range recorded.URLs {
		if u.SHA256 != "" { // Our samples are of the same kind and size, but not the same bytes.
			sum := fmt.Sprintf("%x", sha256.Sum256(storage.Sample(filepath.Base(u.URL))))
			r.matcher.substitute(u.SHA256, sum)
			r.matcher.substitute(strings.ToUpper(u.SHA256), strings.ToUpper(sum))
		}
	}
	return r
}

func (r *replay) play(s step, name string) {
	r.followNote(s.Note, name)
	got, err := r.send(s)
	require.NoError(r.t, err, name)
	r.sim.Idle()
	want := map[string]any{"status": s.Status, "reason": s.Reason, "body": s.Body}
	have := map[string]any{"status": got.Status, "reason": got.Reason, "body": got.Body}
	if s.Task != nil && strings.HasPrefix(got.text(), "UPID:") {
		want["task"], have["task"] = s.Task.ExitStatus, r.exit(got)
		r.learnBackupNames(s.Task.Log, got)
	}
	differences := r.matcher.compare(want, have)
	if len(differences) > 0 && (!s.Varies || s.Status != got.Status) {
		r.t.Errorf("%s\n%s", name, strings.Join(differences, "\n"))
	}
}

func (r *replay) send(s step) (reply, error) {
	headers := params{}
	maps.Copy(headers, r.callers[s.Auth].headers)
	for name, value := range s.Headers {
		headers[name] = r.matcher.outgoing(value)
	}
	c := r.with(headers)
	path := (&url.URL{Path: r.matcher.outgoing(s.Path)}).EscapedPath()
	if strings.Contains(s.Path, "%") { // recorded as it was sent
		path = r.matcher.outgoing(s.Path)
	}
	object := r.matcher.outgoing(cmp.Or(string(s.Params), "{}"))
	if s.Encoding == "json" {
		return c.send(s.Method, path, "application/json", strings.NewReader(object))
	}
	fields := orderedFields(r.t, object)
	if s.Upload == nil {
		form := url.Values{}
		for _, field := range fields {
			form.Add(field[0], field[1])
		}
		return c.sendForm(s.Method, path, form)
	}
	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	for _, field := range fields {
		require.NoError(r.t, parts.WriteField(field[0], field[1]))
	}
	file, err := parts.CreatePart(map[string][]string{
		"Content-Disposition": {`form-data; name="filename"; filename="` + s.Upload.Filename + `"`},
		"Content-Type":        {"application/octet-stream"},
	})
	require.NoError(r.t, err)
	_, err = file.Write(uploadContent(s.Upload.Kind, s.Upload.Size))
	require.NoError(r.t, err)
	require.NoError(r.t, parts.Close())
	return c.send(s.Method, path, parts.FormDataContentType(), &body)
}

// orderedFields returns the names and values of a JSON object in its own order, which matters in an upload.
func orderedFields(t *testing.T, object string) (fields [][2]string) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(object))
	decoder.UseNumber()
	_, err := decoder.Token()
	require.NoError(t, err)
	for decoder.More() {
		name, err := decoder.Token()
		require.NoError(t, err)
		var value any
		require.NoError(t, decoder.Decode(&value))
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for _, item := range items {
			fields = append(fields, [2]string{fmt.Sprint(name), fmt.Sprint(item)})
		}
	}
	return fields
}

func uploadContent(kind string, size int) []byte {
	switch kind {
	case "iso":
		return storage.SampleISO(size)
	case "qcow2":
		return storage.Sample("cloud.qcow2")
	case "tar.zst":
		return storage.Sample("base.tar.zst")
	case "zeros":
		return make([]byte, size)
	default:
		return bytes.Repeat([]byte("x"), size)
	}
}
