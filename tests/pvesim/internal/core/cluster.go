// Package core is the state and the machinery that all parts of the simulated PVE share.
//
// A part registers its routes, and a handler reads like PVE's own:
//
//	c.Handle("POST /nodes/{node}/qemu/{vmid}/status/start", core.Route{
//		Params: schema.Object{"skiplock": schema.Bool()}, // {node} and {vmid} need no row
//		Perm:   core.Needs("/vms/{vmid}", "VM.PowerMgmt"),
//		Run: func(r *core.Request) (any, error) {
//			vmid := r.VMID()
//			if r.HAManaged(vmid) {
//				return r.RequestHAStart(vmid)
//			}
//			return r.Fork("qmstart", r.Params["vmid"], func(r *core.Request) error {
//				return r.Locked(core.VM, vmid, func() error {
//					conf, err := r.Load(core.VM, vmid)
//					...
//					if err := r.Work(); err != nil { // where the task spends its time, and can fail or be stopped
//						return err
//					}
//					r.SetRunning(vmid, true)
//					return r.Write(core.VM, vmid, conf)
//				})
//			})
//		},
//	})
//
// One mutex guards everything, the parts' own state too. Handlers and tasks run with it held. It is
// released only inside Work, Sleep, Unlocked, Await and while waiting for a file lock, so only there
// can the world change. Code outside a handler, such as the SFTP server, uses Cluster.Do.
package core

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"idem.pve/tests/pvesim/internal/schema"
)

// ClusterName is the name of a cluster of several nodes.
const ClusterName = "pvesim"

// Options describe a new cluster.
type Options struct {
	Version   schema.Version
	Nodes     int
	DataDir   string        // where storages keep real files
	TaskTime  time.Duration // how long each task takes
	TimeScale float64       // shrinks PVE's own waits
}

// Node is a member of the cluster.
type Node struct {
	Name    string
	IP      string
	CPUs    int
	Bridges []string
	Down    bool // set with SetNodeDown

	downSince time.Time
}

// Pool is a resource pool. Its guests name it in Guest.Pool.
type Pool struct {
	Comment  string
	Storages map[string]bool

	absent map[int]bool // the members that are no guest yet
}

// Mapping is a cluster-wide name for a PCI or USB device or a directory.
type Mapping struct {
	Options schema.Values
	Map     []string // property strings, each with a node
}

// Cluster is a simulated PVE cluster.
type Cluster struct {
	Options
	Nodes      []*Node
	Booted     time.Time
	Datacenter schema.Values       // datacenter.cfg
	Pools      map[string]*Pool    // by ID
	HA         map[int]*HAResource // by VMID
	HADigest   string              // of the file that holds them all
	HAGroups   Sections
	HARules    Sections
	HAManager  HAManager
	Mappings   map[string]map[string]*Mapping // by kind (pci, usb, dir), then ID
	Access     Access

	mu        sync.Mutex
	ctx       context.Context // the cluster's lifetime
	cancel    context.CancelFunc
	routes    routeTree
	guests    map[int]*Guest
	status    map[*Kind]func(*Guest) map[string]any
	tasks     []*Task
	byUPID    map[string]*Task
	flocks    map[flockID]*flock
	stats     statistics
	firewalls map[int]string // by VMID
	workers   int            // handlers, tasks and queued jobs
	idle      *sync.Cond     // signalled when workers reaches 0
}

// New returns an empty cluster with the nodes pve1 to pveN and no routes.
func New(o Options) *Cluster {
	if o.Version == 0 {
		o.Version = schema.V92
	}
	if o.TimeScale == 0 {
		o.TimeScale = 1
	}
	c := &Cluster{
		Options:    o,
		Booted:     time.Now(),
		Datacenter: schema.Values{},
		Pools:      map[string]*Pool{},
		HA:         map[int]*HAResource{},
		HADigest:   DigestOf(""),
		HAManager:  newHAManager(),
		Mappings:   map[string]map[string]*Mapping{"pci": {}, "usb": {}, "dir": {}},
		Access:     newAccess(o.Version),
		guests:     map[int]*Guest{},
		status:     map[*Kind]func(*Guest) map[string]any{},
		firewalls:  map[int]string{},
		byUPID:     map[string]*Task{},
		flocks:     map[flockID]*flock{},
		stats:      statistics{rows: map[int]*statistic{}, changed: map[int]bool{}},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.idle = sync.NewCond(&c.mu)
	for i := 1; i <= max(o.Nodes, 1); i++ {
		c.Nodes = append(c.Nodes, &Node{
			Name: fmt.Sprintf("pve%d", i), IP: fmt.Sprintf("127.0.0.%d", i), CPUs: 16, Bridges: []string{"vmbr0"},
		})
	}
	return c
}

// Do runs f with the cluster's mutex held. Handlers and tasks hold it already.
func (c *Cluster) Do(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// Unlocked runs f with the mutex released, for slow work such as a download. f must not touch the cluster.
func (c *Cluster) Unlocked(f func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	f()
}

// Idle waits until no handler, task or queued job runs. The caller must not hold the mutex.
func (c *Cluster) Idle() {
	c.Do(func() {
		for c.workers > 0 {
			c.idle.Wait()
		}
	})
}

// Close interrupts all tasks and waits for them. The caller must not hold the mutex.
func (c *Cluster) Close() {
	c.cancel()
	c.Idle()
}

// Closed is closed once Close has been called.
func (c *Cluster) Closed() <-chan struct{} { return c.ctx.Done() }

// Scaled returns how long one of PVE's own waits lasts here.
func (c *Cluster) Scaled(d time.Duration) time.Duration {
	return time.Duration(float64(d) * c.TimeScale)
}

// FindNode returns the node of that name, or nil.
func (c *Cluster) FindNode(name string) *Node {
	for _, n := range c.Nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// CheckNode returns the node of that name, or PVE's error for an unknown one.
func (c *Cluster) CheckNode(name string) (*Node, error) {
	if n := c.FindNode(name); n != nil {
		return n, nil
	}
	return nil, Errorf("no such cluster node '%s'", name)
}

// SetNodeDown cuts a node off or brings it back. Its guests keep their state.
func (c *Cluster) SetNodeDown(n *Node, down bool) {
	c.catchUpStatistics()
	if n.Down != down {
		n.Down, n.downSince = down, time.Now()
		c.WakeHAForAll()
	}
}

// DatacenterOption returns the keys of a datacenter option that is a property string.
func (c *Cluster) DatacenterOption(name string) schema.Values {
	values := schema.Values{}
	for part := range strings.SplitSeq(c.Datacenter[name], ",") {
		if key, value, ok := strings.Cut(part, "="); ok {
			values[key], _ = schema.ParseBool(value)
		}
	}
	return values
}

// SortedKeys returns the keys of m in order.
func SortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// Flag returns a boolean as PVE's replies hold it.
func Flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

// NewUUID returns a random UUID.
func NewUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
