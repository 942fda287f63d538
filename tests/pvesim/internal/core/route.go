package core

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"idem.pve/tests/pvesim/internal/schema"
)

// Route is one method on one path.
type Route struct {
	// Params describes the parameters. Those in the path need a row only to be checked further.
	Params schema.Object
	// Perm runs before validation, as in PVE, and never for root@pam. Nil admits every logged-in user.
	Perm func(*Request) error
	// Run returns the reply's "data", which is marshalled after the mutex is released: return copies.
	Run func(*Request) (any, error)
	// Since hides the route before that release.
	Since schema.Version
	// Local runs the call on the node that received it, whatever {node} says, as an upload does.
	Local bool
}

// Fault is a failure injected into one request.
type Fault int

// The faults that act below the HTTP layer.
const (
	NoFault     Fault = iota
	LockTimeout       // the first guest flock times out
	FailTask          // the task fails in Work
	DeadWorker        // Fork fails and the task never runs
	TaskWarning       // the task logs a warning
	HoldTask          // the task waits in Work until ReleaseTasks
	HoldCleanup       // the task waits in CleanUp until ReleaseTasks
)

// Upload is the file of a multipart request; its name is in the parameter "filename".
// A handler that succeeds owns the file at Path and removes it. After an error the HTTP layer does.
type Upload struct {
	Path string
	Size int64
}

// Call is a request as it arrives.
type Call struct {
	Method, Path string // the path is unescaped and lacks /api2/json
	Params       url.Values
	User         string // USER@REALM or USER@REALM!TOKEN
	Upload       *Upload
	Fault        Fault

	fromHA bool
}

// Reply is the body of a successful call: "data", and sometimes more, such as "total".
type Reply map[string]any

// Request is one of PVE's processes: a handler answering a call, or a task forked from one.
type Request struct {
	*Cluster
	User   string        // USER@REALM or USER@REALM!TOKEN
	Node   *Node         // where this process runs
	Params schema.Values // validated, path parameters included; the handler may change them
	Upload *Upload
	Reply  Reply // for keys beside "data"
	Task   *Task // nil in a handler

	ctx    context.Context // the process's lifetime
	fault  Fault
	fromHA bool
	held   map[flockID]bool
	forked *Task
}

// VMID returns the parameter vmid.
func (r *Request) VMID() int { return r.Params.Int("vmid") }

// Context ends when the task is stopped or the cluster closes.
func (r *Request) Context() context.Context { return r.ctx }

type routeTree struct {
	children map[string]*routeTree
	param    string // the name of the child "{}"
	rest     bool   // that child takes the rest of the path
	methods  map[string]Route
}

// Handle registers a route under a pattern such as "GET /nodes/{node}/storage/{storage}/content/{volume...}".
func (c *Cluster) Handle(pattern string, route Route) {
	if c.Version < route.Since {
		return
	}
	method, path, _ := strings.Cut(pattern, " ")
	tree := &c.routes
	for part := range strings.SplitSeq(strings.Trim(path, "/"), "/") {
		if strings.HasPrefix(part, "{") {
			tree.param, tree.rest = strings.CutSuffix(strings.Trim(part, "{}"), "...")
			part = "{}"
		}
		if tree.children == nil {
			tree.children = map[string]*routeTree{}
		}
		if tree.children[part] == nil {
			tree.children[part] = &routeTree{}
		}
		tree = tree.children[part]
	}
	if tree.methods == nil {
		tree.methods = map[string]Route{}
	}
	if _, taken := tree.methods[method]; taken {
		panic("core: route registered twice: " + pattern)
	}
	tree.methods[method] = route
}

func (t *routeTree) find(method, path string) (route Route, inPath schema.Values, ok bool) {
	inPath = schema.Values{}
	parts := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	for i, part := range parts {
		if next := t.children[part]; next != nil && part != "{}" {
			t = next
			continue
		}
		parent := t
		if t = t.children["{}"]; t == nil {
			return Route{}, nil, false
		}
		if inPath[parent.param] = part; parent.rest {
			inPath[parent.param] = strings.Join(parts[i:], "/")
			break
		}
	}
	route, ok = t.methods[method]
	return route, inPath, ok
}

// Serve answers a call, and also returns the task that it started, if any. The caller must not hold the mutex.
func (c *Cluster) Serve(call Call) (Reply, *Task, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.workers++
	defer c.workerDone()
	return c.serve(call)
}

func (c *Cluster) serve(call Call) (Reply, *Task, error) {
	route, inPath, ok := c.routes.find(call.Method, call.Path)
	if !ok {
		return nil, nil, &Error{
			Status: http.StatusNotImplemented, Message: fmt.Sprintf("Method '%s %s' not implemented", call.Method, call.Path),
		}
	}
	r := c.newRequest(call.User, c.Nodes[0])
	r.Upload, r.fault, r.fromHA = call.Upload, call.Fault, call.fromHA
	if err := r.admit(route, inPath, call.Params); err != nil {
		return nil, nil, err
	}
	data, err := route.Run(r)
	r.Reply["data"] = data
	return r.Reply, r.forked, err
}

func (c *Cluster) newRequest(user string, node *Node) *Request {
	return &Request{
		Cluster: c, User: user, Node: node, Params: schema.Values{}, Reply: Reply{}, ctx: c.ctx, held: map[flockID]bool{},
	}
}

var pathParams = schema.Object{"node": schema.Format("pve-node"), "vmid": schema.VMID()}

// admit does what precedes a handler, in PVE's order: permissions, forwarding, validation.
func (r *Request) admit(route Route, inPath schema.Values, sent url.Values) error {
	params := url.Values{}
	maps.Copy(params, sent)
	for key, value := range inPath {
		if params.Has(key) && params.Get(key) != value {
			return BadParam(key, "duplicate parameter (already defined in URI) with conflicting values!")
		}
		params.Set(key, value)
	}
	for key := range params {
		r.Params[key] = params.Get(key)
	}
	if route.Perm != nil && !r.IsRoot() {
		if err := route.Perm(r); err != nil {
			return err
		}
	}
	if inPath.Has("node") && !route.Local {
		if err := r.forward(inPath["node"]); err != nil {
			return err
		}
	}
	return r.validate(route.Params, inPath, params)
}

func (r *Request) forward(name string) error {
	if name == "localhost" {
		return nil
	}
	switch r.Node = r.FindNode(name); {
	case r.Node == nil:
		return Errorf("hostname lookup '%s' failed - failed to get address info for: %[1]s: Name or service not known", name)
	case r.Node.Down:
		return &Error{Status: StatusNoConnection, Message: "No route to host"}
	}
	return nil
}

func (r *Request) validate(declared schema.Object, inPath schema.Values, params url.Values) error {
	implied, impliedRows := url.Values{}, schema.Object{}
	for key := range inPath {
		if _, ok := declared[key]; !ok {
			implied[key], impliedRows[key] = params[key], pathParams[key]
			delete(params, key)
		}
	}
	values, problems := declared.Validate(r.Version, params)
	more, moreProblems := impliedRows.Validate(r.Version, implied)
	maps.Copy(values, more)
	maps.Copy(problems, moreProblems)
	if len(problems) > 0 {
		return BadParams(problems)
	}
	r.Params = values
	return nil
}
