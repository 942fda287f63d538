package storage

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
)

// The kinds of hardware in an OVF file.
const (
	ovfCPU, ovfMemory, ovfDisk = 3, 4, 17
	ovfLinux64                 = 101
)

var ovfBuses = map[int]string{5: "ide", 6: "scsi", 20: "sata"}

// An envelope is the part of an OVF file that the simulator reads: no NICs, no firmware and no boot order.
type envelope struct {
	Files []struct {
		ID   string `xml:"id,attr"`
		Name string `xml:"href,attr"`
	} `xml:"References>File"`
	Disks []struct {
		ID       string `xml:"diskId,attr"`
		File     string `xml:"fileRef,attr"`
		Capacity int64  `xml:"capacity,attr"`
	} `xml:"DiskSection>Disk"`
	Name   string `xml:"VirtualSystem>Name"`
	System struct {
		ID int `xml:"id,attr"`
	} `xml:"VirtualSystem>OperatingSystemSection"`
	Items []ovfItem `xml:"VirtualSystem>VirtualHardwareSection>Item"`
}

type ovfItem struct {
	ResourceType, AddressOnParent                     int
	InstanceID, Parent, HostResource, VirtualQuantity string
}

func readOVA(host string) (e envelope, err error) {
	f, err := os.Open(host) //nolint:gosec // the path lies in a simulated storage
	if err != nil {
		return e, err
	}
	defer func() { _ = f.Close() }()
	for archive := tar.NewReader(f); ; {
		header, err := archive.Next()
		if err != nil {
			return e, errors.New("ova archive has no .ovf file inside")
		}
		if strings.HasSuffix(header.Name, ".ovf") {
			err := xml.NewDecoder(archive).Decode(&e)
			return e, err
		}
	}
}

// slot returns where a VM gets a disk, such as scsi0.
func (e envelope) slot(disk ovfItem) string {
	bus := ""
	if i := slices.IndexFunc(e.Items, func(item ovfItem) bool { return item.InstanceID == disk.Parent }); i >= 0 {
		bus = ovfBuses[e.Items[i].ResourceType]
	}
	return fmt.Sprint(cmp.Or(bus, "scsi"), disk.AddressOnParent)
}

func (e envelope) describeDisk(volid string, item ovfItem) map[string]any {
	for _, disk := range e.Disks {
		for _, file := range e.Files {
			if disk.ID == path.Base(item.HostResource) && disk.File == file.ID {
				return map[string]any{"volid": volid + "/" + file.Name, "size": disk.Capacity}
			}
		}
	}
	return nil
}

func (m *Manager) importMetadata(r *core.Request) (any, error) {
	volid := r.Params["storage"] + ":" + r.Params["volume"]
	if err := m.CheckAccess(r, 0, volid, ""); err != nil {
		return nil, err
	}
	switch ref, _ := m.Parse(volid); { // CheckAccess has read it.
	case ref.Content != "import":
		return nil, core.Errorf("invalid content type '%s'", ref.Content)
	case ref.Format != "ova":
		return nil, core.Errorf("invalid format")
	}
	host, err := m.HostFile(r.Node.Name, volid)
	if err != nil {
		return nil, err
	}
	e, err := readOVA(host)
	args, disks, order := map[string]any{"name": e.Name, "ostype": "other"}, map[string]any{}, []string{}
	if e.System.ID == ovfLinux64 {
		args["ostype"] = "l26"
	}
	for _, item := range e.Items {
		switch item.ResourceType {
		case ovfCPU:
			args["cores"] = item.VirtualQuantity
		case ovfMemory:
			args["memory"] = item.VirtualQuantity
		case ovfDisk:
			disks[e.slot(item)], order = e.describeDisk(volid, item), append(order, e.slot(item))
			args["boot"] = "order=" + strings.Join(order, ";")
		}
	}
	return map[string]any{
		"type": "vm", "source": r.Params["volume"], "create-args": args, "disks": disks, "net": map[string]any{},
		"warnings": []map[string]any{{"type": "ova-needs-extracting"}},
	}, err
}

const sampleOVF = `<Envelope>
<References><File id="file" href="%[2]s"/></References>
<DiskSection><Disk diskId="disk" fileRef="file" capacity="%[3]d"/></DiskSection>
<VirtualSystem><Name>%[1]s</Name><OperatingSystemSection id="101"/><VirtualHardwareSection>
<Item><ResourceType>3</ResourceType><VirtualQuantity>2</VirtualQuantity></Item>
<Item><ResourceType>4</ResourceType><VirtualQuantity>1024</VirtualQuantity></Item>
<Item><ResourceType>6</ResourceType><InstanceID>1</InstanceID></Item>
<Item><ResourceType>17</ResourceType><Parent>1</Parent><AddressOnParent>0</AddressOnParent><HostResource>ovf:/disk/disk</HostResource></Item>
</VirtualHardwareSection></VirtualSystem>
</Envelope>`

// SampleOVA returns an appliance with one empty qcow2 disk, in whole records as tar writes them.
func SampleOVA(name, disk string, size uint64) []byte {
	const record = 20 * sector
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	// Writing to memory cannot fail.
	add := func(name string, data []byte) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))})
		_, _ = archive.Write(data)
	}
	add(name+".ovf", fmt.Appendf(nil, sampleOVF, name, disk, size))
	add(disk, SampleQcow2(size))
	_ = archive.Close()
	return append(out.Bytes(), make([]byte, (record-out.Len()%record)%record)...)
}
