package journal

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Read returns the entries in the order in which they were written, and counts
// the lines that are damaged or of a newer format. It takes no lock and writes
// nothing. A missing journal is an empty one.
func Read(ctx context.Context, stateDir string) (entries []Entry, skipped int, err error) {
	// The current file is opened first. If a writer rotates it just then, it is
	// met twice, which can be seen; the other way round it would be missed.
	var files []*os.File
	for _, name := range []string{currentFile, olderFile} {
		file, err := os.Open(filepath.Join(stateDir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, 0, fmt.Errorf("cannot read the journal: %w", err)
		}
		defer file.Close()
		if len(files) == 0 || !sameFile(files[0], file) {
			files = append(files, file)
		}
	}
	for _, file := range slices.Backward(files) {
		more, bad, err := readLines(ctx, file)
		if err != nil {
			return nil, 0, fmt.Errorf("cannot read the journal: %w", err)
		}
		entries, skipped = append(entries, more...), skipped+bad
	}
	return entries, skipped, nil
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func readLines(ctx context.Context, r io.Reader) (entries []Entry, skipped int, err error) {
	reader := bufio.NewReaderSize(r, maxLine)
	for ctx.Err() == nil {
		line, err := reader.ReadSlice('\n')
		var e Entry
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			skipped++
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = reader.ReadSlice('\n')
			}
		case len(bytes.TrimSpace(line)) == 0:
		case json.Unmarshal(line, &e) != nil || e.Version != version:
			skipped++
		default:
			entries = append(entries, e)
		}
		if errors.Is(err, io.EOF) {
			return entries, skipped, nil
		} else if err != nil {
			return nil, 0, err
		}
	}
	return nil, 0, context.Cause(ctx)
}
