package file

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"idem.pve/internal/file/source"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// compare holds the stored file, which may be nil, against the source.
func (r *run) compare(ctx context.Context, file *stored) (verdict, error) {
	if file != nil && r.compared != nil && *file == *r.compared && r.contentType != snippets {
		return r.comparison, nil
	}
	v, err := r.compareAnew(ctx, file)
	if err == nil {
		r.compared, r.comparison = file, v
	}
	return v, err
}

func (r *run) compareAnew(ctx context.Context, file *stored) (verdict, error) {
	different := verdict{by: byName, size: -1}
	switch {
	case r.unknownContent:
		return different, nil
	case r.source == nil && file != nil:
		origins := r.recall(file).Origins
		return verdict{by: byName, size: -1, same: r.from != "oci" || origins == nil || slices.Contains(origins, r.identity())}, nil
	case r.source == nil:
		return different, nil
	case r.source.Direct(), r.contentType == snippets && r.source.Checksum == "":
		return r.compareBytes(ctx, file, false)
	case r.source.URL == nil:
		return r.comparePacked(ctx, file)
	case file == nil && r.contentType == snippets:
		return r.compareBytes(ctx, nil, false)
	case file == nil:
		return different, nil
	case r.source.Checksum != "":
		return r.comparePinnedURL(ctx, file)
	}
	return r.compareURL(ctx, file)
}

// compareBytes reads the whole source. If suspect is set, there is a sign that it changed, so that an equal size is not enough.
func (r *run) compareBytes(ctx context.Context, file *stored, suspect bool) (verdict, error) {
	payload, err := r.load(ctx)
	if err != nil {
		return verdict{}, err
	}
	if err := r.checkPayload(ctx, payload); err != nil {
		return verdict{}, err
	}
	v := verdict{by: byName, size: payload.Size}
	if file == nil {
		return v, nil
	}
	if v.by = bySize; file.Size != payload.Size {
		return v, nil
	}
	if v.have = r.recall(file).Digest(source.Quick); v.have == "" {
		if v.have, err = r.storedDigest(ctx, file, suspect); err != nil || v.have == "" {
			v.same = !suspect
			return v, err
		}
	}
	if v.want, err = payload.Digest(ctx, v.have.Algorithm()); err != nil {
		return v, err
	}
	if v.by, v.same = byChecksum, v.have == v.want; v.same {
		r.learn(file, v.have, r.origins()...)
	}
	return v, nil
}

// comparePacked spares the unpacking of a local file that is known to give the stored one.
func (r *run) comparePacked(ctx context.Context, file *stored) (verdict, error) {
	sum, err := r.packedSum.get(func() (source.Digest, error) { return r.source.Sum(ctx) })
	if err != nil || file == nil {
		return verdict{by: byName, size: -1}, err
	}
	origins := r.recall(file).Origins
	if slices.Contains(origins, source.Fingerprint(string(sum))) {
		return verdict{same: true, by: byChecksum, size: file.Size}, nil
	}
	return r.compareBytes(ctx, file, origins != nil)
}

// comparePinnedURL leaves the URL alone if the task's checksum tells enough.
func (r *run) comparePinnedURL(ctx context.Context, file *stored) (verdict, error) {
	origins := r.recall(file).Origins
	if slices.Contains(origins, r.identity()) {
		return verdict{same: true, by: byChecksum, size: file.Size}, nil
	}
	if r.source.Packing != "" { // the checksum says nothing of the unpacked file
		v, err := r.compareBytes(ctx, file, origins != nil)
		if origins == nil {
			return r.orByName(v, err)
		}
		return v, err
	}
	have, err := r.storedDigest(ctx, file, false)
	switch {
	case err != nil:
		return verdict{}, err
	case have != "":
		return verdict{same: have == r.source.Checksum, by: byChecksum, size: -1, have: have, want: r.source.Checksum}, nil
	case r.fromIndex(r.names[0]):
		return verdict{same: true, by: byName, size: -1}, nil
	}
	return r.compareURL(ctx, file)
}

// compareURL downloads the source only on a sign that it is not what it was.
func (r *run) compareURL(ctx context.Context, file *stored) (verdict, error) {
	origins := r.recall(file).Origins
	moved := origins != nil && !slices.Contains(origins, r.identity())
	meta, err := r.metadata(ctx)
	if err != nil {
		if moved {
			return verdict{}, err
		}
		return r.orByName(verdict{}, err)
	}
	v := verdict{same: true, by: byName, size: -1}
	if meta.Size >= 0 && r.source.Packing == "" {
		v.by, v.size = bySize, meta.Size
	}
	otherSize := file.Size == 0 || v.by == bySize && v.size != file.Size
	switch known := !moved && slices.Contains(origins, meta.Edition); {
	case known && otherSize: // the copy is cut short, or the server is wrong about the size
		return r.compareBytes(ctx, file, true)
	case known:
	case otherSize:
		v.same = false
	case meta.Edition == "": // only the node reaches the server
		v.same = !moved
	case origins != nil, meta.Modified.Unix() > file.CTime:
		return r.compareBytes(ctx, file, true)
	}
	return v, nil
}

// orByName keeps a stored file whose URL has died, as old releases' do.
func (r *run) orByName(v verdict, err error) (verdict, error) {
	if !isUnavailable(err) || r.force || errors.Is(err, context.Canceled) {
		return v, err
	}
	r.warnf("%v; the stored file is kept, compared by name alone", err)
	return verdict{same: true, by: byName, size: -1}, nil
}

// storedDigest returns the stored file's digest by the cheapest means that has it, or "".
func (r *run) storedDigest(ctx context.Context, file *stored, insist bool) (source.Digest, error) {
	algorithm := r.source.Algorithm()
	if r.contentType == snippets {
		return r.hashOnNode(ctx, file)
	}
	digest := r.recall(file).Digest(algorithm)
	if digest != "" {
		return digest, nil
	}
	var err error
	if r.hasShell() {
		if digest, err = r.hashOnNode(ctx, file); err != nil {
			r.warnf("cannot hash %s on the node: %v", file.volume, err)
		}
	}
	if digest == "" && !r.env.Check && (insist || r.source.Checksum != "") {
		if digest, err = r.hashByPVE(ctx, file); err != nil {
			return "", err
		}
	}
	r.learn(file, digest)
	return digest, nil
}

var reportedHash = regexp.MustCompile(`checksum miss?match: got '([0-9a-fA-F]+)'`)

// hashByPVE asks for a download onto the stored file. PVE never overwrites; it hashes the file and says what it got.
// The URL has no host, so nothing is fetched even if the file has just gone.
func (r *run) hashByPVE(ctx context.Context, file *stored) (source.Digest, error) {
	name, guess := fileName(file.volume), r.source.Checksum
	if guess == "" {
		guess = r.payload.value.Known()
	}
	call := pve.Call{Method: http.MethodPost, Path: r.storagePath("download-url"), Params: pve.Params{
		"url": "http:///only-to-compare", "content": r.contentType, "filename": name,
		"checksum-algorithm": guess.Algorithm(), "checksum": guess.Hex(),
	}}
	if r.fromIndex(name) { // it does the same with fewer privileges
		call = r.fetchCall(name)
	}
	err := persist(ctx, func() error {
		_, err := r.env.Client.Do(ctx, call)
		return err
	}, transient)
	switch failure, ok := errors.AsType[*pve.Error](err); {
	case err == nil:
		return guess, nil
	case !ok || failure.Kind != pve.Denied && failure.Kind != pve.Other:
		return "", err
	case reportedHash.MatchString(failure.Message):
		return source.ParseDigest(reportedHash.FindStringSubmatch(failure.Message)[1])
	case failure.Kind == pve.Denied:
		r.warnf("checksum: %s could not be hashed, so it is compared less precisely; grant Datastore.AllocateTemplate on /storage/%s and "+
			"Sys.AccessNetwork on /nodes/%s, or set ssh_host", file.volume, r.storage, r.node)
	default:
		r.warnf("checksum: %s could not be hashed, so it is compared less precisely: %v", file.volume, err)
	}
	return "", nil
}

// origins are the fingerprints under which the source, as it is now, can be recognised without reading it.
func (r *run) origins() []string {
	origins := []string{r.identity(), r.seenByUs.value.Edition}
	if r.packedSum.value != "" {
		origins = append(origins, source.Fingerprint(string(r.packedSum.value)))
	}
	return slices.DeleteFunc(origins, func(origin string) bool { return origin == "" })
}

// Mirrors each have their own validators, so a file may have several origins.
const maxOrigins = 16

// learn notes what was found out about a stored file, unless another write could still get the same ctime.
func (r *run) learn(file *stored, digest source.Digest, origins ...string) {
	if r.contentType == snippets || digest == "" {
		return
	}
	entry := r.recall(file)
	known := len(entry.Digests) + len(entry.Origins)
	if known == 0 && time.Since(time.Unix(file.CTime, 0)) < 2*time.Second {
		return
	}
	entry.Digests, entry.Origins = union(entry.Digests, digest), union(entry.Origins, origins...)
	if len(entry.Digests)+len(entry.Origins) > known {
		entry.Origins = entry.Origins[max(0, len(entry.Origins)-maxOrigins):]
		_ = r.record(file, entry) // the next run can find it out again
	}
}

func union[T comparable](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

const maxDiffSize = 256 << 10

// textChange returns a snippet's edit, or nil if either side is no text or too long to show.
func (r *run) textChange(ctx context.Context, file *stored) (*idem.Change, error) {
	payload, err := r.load(ctx)
	if err != nil || payload.Size == 0 || payload.Size > maxDiffSize || file != nil && file.Size > maxDiffSize {
		return nil, err
	}
	after, err := payload.Head(ctx, maxDiffSize)
	if err != nil {
		return nil, err
	}
	var before []byte
	if file != nil {
		if before, err = r.readSnippet(ctx); err != nil {
			return nil, err
		}
	}
	if both := slices.Concat(before, after); !utf8.Valid(both) || bytes.IndexByte(both, 0) >= 0 {
		return nil, nil
	}
	return &idem.Change{Path: "content", Before: string(before), After: string(after), Lines: true}, nil
}
