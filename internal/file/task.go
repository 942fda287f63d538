package file

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/file/source"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

var sourceOptions = []string{"src", "content", "url", "appliance", "oci"}

var webAddress = regexp.MustCompile(`(?i)^(https?|ftp)://`)

// A task is what the user wants.
type task struct {
	storage, node, contentType string
	// given is the name as the user or the source spells it. names are what PVE may call the file: usually one,
	// several if an image's format decides, and none if the appliance index does.
	given string
	names []string

	absent, force bool
	allow         []string

	from      string         // which of sourceOptions is given
	source    *source.Source // nil for appliance and oci
	appliance string
	oci       string

	// In check mode, an earlier task's result may be unknown.
	unknownPlace, unknownContent bool
}

func prepare(args option.Values) (module.Task, error) {
	t := &task{
		storage: args.Str("storage"), node: args.Str("node"), contentType: args.Str("content_type"),
		absent: args.Str("state") == "absent", force: args.Bool("force"), allow: args.List("allow"),
		appliance: args.Str("appliance"), oci: args.Str("oci"),
	}
	var problems option.Problems
	sourceName := t.readSource(args, &problems)
	t.refuseIdleOptions(args, &problems)
	t.given = cmp.Or(args.Str("name"), sourceName)
	t.unknownPlace = slices.Contains([]string{t.storage, t.node, t.contentType, t.given}, option.Unknown)
	t.unknownContent = args.Str(t.from) == option.Unknown || args.Str("checksum") == option.Unknown
	switch {
	case t.unknownPlace:
	case strings.ContainsAny(args.Str("name"), `/\`):
		problems.Addf("name", "must be a file name without a folder, such as %s; PVE decides the folder", cmp.Or(baseName(t.given), "a.iso"))
	case strings.Contains(args.Str("name"), "{{"):
		problems.Addf("name", "holds {{, which nothing has filled in; only Ansible knows templates, so write the name out")
	case t.given != "":
		t.chooseNames(sourceName, &problems)
	case t.from != "" && len(option.Split(problems.Err())) == 0, t.absent:
		problems.Addf("name", "is required, since no source gives a file name")
	}
	return t, problems.Err()
}

// readSource returns the file name that the source suggests.
func (t *task) readSource(args option.Values, problems *option.Problems) string {
	given := slices.DeleteFunc(slices.Clone(sourceOptions), func(name string) bool { return !args.Has(name) })
	if len(given) == 0 {
		if !t.absent {
			problems.Addf("src", "a source is required: give one of %s", strings.Join(sourceOptions, ", "))
		}
		return ""
	}
	if t.from = given[0]; len(given) > 1 {
		hint := ""
		if text := args.Str("content"); slices.Contains(options.Find("content_type").Enum, text) {
			hint = ", and content is its text: write content_type: " + text
		}
		problems.Addf(t.from, "cannot be given with %s; a file has one source%s", strings.Join(given[1:], " and "), hint)
	}
	value := args.Str(t.from)
	if t.from == "appliance" || t.from == "oci" {
		return baseName(value)
	}
	t.source = &source.Source{Option: t.from, Label: "the given content", Checksum: source.Digest(args.Str("checksum"))}
	switch {
	case t.from == "content":
		t.source.Text = value
		return ""
	case value == option.Unknown:
		t.source.Label = value
		return value
	case t.from == "src" && webAddress.MatchString(cmp.Or(args.Str(srcName), value)):
		problems.Addf("src", "must be a local file; for a URL use url") // it may hold a password
		return ""
	case t.from == "src":
		t.source.Path, t.source.Label = value, cmp.Or(args.Str(srcName), value)
		return baseName(t.source.Label)
	}
	address, err := source.ParseURL(value)
	if err != nil {
		problems.Addf("url", "%v", err)
		return ""
	}
	address.Insecure = args.Str("verify_certificates") == "0"
	t.source.URL, t.source.Label = address, address.String()
	return baseName(address.Path())
}

func (t *task) refuseIdleOptions(args option.Values, problems *option.Problems) {
	if args.Has("verify_certificates") && !args.Has("url") {
		problems.Addf("verify_certificates", "has no effect without url; for PVE's own certificate use validate_certs")
	}
	if t.force && t.absent {
		problems.Addf("force", "has no effect with state: absent; to remove a file that is in use, add `allow: [%s]`", breakMounts)
	}
	if t.from != "appliance" && t.from != "oci" {
		return
	}
	if args.Has("checksum") {
		problems.Addf("checksum", "cannot be given with %s, which PVE verifies by itself; remove it", t.from)
	}
	if t.contentType != "" && t.contentType != vztmpl {
		problems.Addf("content_type", "must be vztmpl with %s; leave it out", t.from)
	}
	t.contentType = vztmpl
	if t.oci != "" && t.oci != option.Unknown && !strings.Contains(baseName(t.oci), ":") {
		problems.Addf("oci", "needs a tag, as in %s:latest", t.oci)
	}
}

func (t *task) chooseNames(sourceName string, problems *option.Problems) {
	switch {
	case t.from == "oci":
		t.given = strings.TrimSuffix(t.given, ".tar") + ".tar"
	case t.from == "appliance" && t.given == t.appliance && extensionOf(t.given).contentType != vztmpl:
		return
	}
	t.contentType = cmp.Or(t.contentType, inferContentType(t.given, t.from != "url"))
	if t.contentType == "" && t.from == "content" {
		t.contentType = snippets
	}
	if t.contentType == "" {
		problems.Addf("content_type", "is required, since the name %s does not tell it: import for a disk or cloud image, "+
			"iso for a CD, vztmpl for a container template, or snippets", t.given)
		return
	}
	if t.contentType == iso || t.contentType == importable {
		_, sourcePacking := source.CutPacking(sourceName)
		stem, namePacking := source.CutPacking(t.given)
		if t.source != nil {
			t.given, t.source.Packing = stem, cmp.Or(sourcePacking, namePacking)
		} else if namePacking != "" && t.absent {
			problems.Addf("name", "no image is stored as %s, since it would have been unpacked; if you mean %s, give that name", t.given, stem)
			return
		}
	}
	if t.source != nil && t.source.URL != nil && t.contentType == snippets {
		t.source.URL.MayBePage = t.source.Checksum != "" || mayBePage(t.given)
	}
	var err error
	if t.names, err = storedNames(t.given, t.contentType); err != nil {
		problems.Addf("name", "%v", err)
	}
}

func (t *task) volume(name string) pve.VolumeID {
	return pve.VolumeID(t.storage + ":" + t.contentType + "/" + name)
}

// label names the source for people.
func (t *task) label() string {
	if t.source != nil {
		return t.source.Label
	}
	return cmp.Or(t.oci, "the appliance index")
}

// subject names the file as far as the arguments alone tell.
func (t *task) subject() string {
	if len(t.names) == 1 {
		return string(t.volume(t.names[0]))
	}
	return string(t.volume(t.given))
}

// Links lets tasks for different nodes keep files with the same ID.
func (t *task) Links() module.Links {
	file := module.File(pve.VolumeID(t.subject())).OnNode(t.node)
	links := module.Links{Label: "file " + t.subject(), Manages: []module.Link{file}, Removes: t.absent}
	if t.node != "" {
		links.Label += " on " + t.node
	}
	for _, name := range t.names {
		if id := module.File(t.volume(name)); id != file {
			links.Provides = append(links.Provides, id)
		}
		links.Provides = append(links.Provides, module.BaseName(name))
	}
	return links
}

// settledLinks tells the plan of a site which file the task has turned out to mean, or nil if that is not known.
func (r *run) settledLinks(ctx context.Context, volume pve.VolumeID) *module.Links {
	if r.env.Memo == nil || !r.env.Check || volume == "" || volume == option.Unknown {
		return nil
	}
	storages, err := module.Recall(r.env.Memo, "storages/"+r.node, func() (cluster.Storages, error) { return r.storages(ctx, r.node) })
	if err != nil {
		return nil
	}
	links, id := r.Links(), module.File(volume)
	links.Manages, links.Provides = []module.Link{id.OnNode(r.node)}, []module.Link{id, module.BaseName(fileName(volume))}
	if storages[r.storage].Shared {
		links.Manages[0] = id
	}
	return &links
}

// Run converges the file.
func (t *task) Run(ctx context.Context, env *module.Env) (module.Result, error) {
	r := &run{task: *t, env: env}
	defer r.close()
	out, err := idem.Converge(ctx, r, env.Options(t.allow))
	r.outwaitStamp(ctx)

	last := out.Live
	facts := map[string]any{"volume": string(last.volume), "size_bytes": r.lastSize, "compared_by": cmp.Or(last.verdict.by, byName)}
	if last.volume == "" && len(r.names) == 1 {
		facts["volume"] = r.subject()
	}
	if env.Check && !t.absent && last.outdated(t) && err == nil {
		if facts["size_bytes"] = last.verdict.size; last.verdict.size < 0 {
			facts["size_bytes"] = option.Unknown
		}
	}
	return module.Result{
		Subject: "file " + r.subject(), Steps: out.Steps, Warnings: out.Warnings, Facts: facts, Links: r.settledLinks(ctx, last.volume),
	}, err
}
