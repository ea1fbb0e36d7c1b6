package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const lockTimeout = 10 * time.Second

// Append adds an entry, with this format's version and, if it has none, the
// time. Overlong text is cut. Several processes may append at once; ctx bounds
// only the wait for another of them.
func Append(ctx context.Context, stateDir string, e Entry) error {
	e.Version = version
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	e.Time = e.Time.UTC()
	line, err := json.Marshal(e.bounded())
	if err == nil {
		err = appendLine(ctx, stateDir, append(line, '\n'), maxFile)
	}
	if err != nil {
		return fmt.Errorf("cannot write the journal: %w", err)
	}
	return nil
}

func appendLine(ctx context.Context, dir string, line []byte, limit int64) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o660))
	defer lock.Close()
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		ctx, cancel := context.WithTimeout(ctx, lockTimeout)
		defer cancel()
		if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
			return fmt.Errorf("another process holds %s: %w", lock.Path(), err)
		}
	}

	path := filepath.Join(dir, currentFile)
	if info, err := os.Stat(path); err == nil && info.Size()+int64(len(line)) >= limit {
		if err := os.Rename(path, filepath.Join(dir, olderFile)); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o660)
	if err != nil {
		return err
	}
	if torn(file) {
		line = append([]byte{'\n'}, line...)
	}
	_, err = file.Write(line)
	// Other writers need not wait for the disk.
	return errors.Join(err, lock.Unlock(), file.Sync(), file.Close())
}

// torn reports whether the file may end in the middle of a line.
func torn(file *os.File) bool {
	info, err := file.Stat()
	if err != nil {
		return true
	}
	if info.Size() == 0 {
		return false
	}
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err != nil || last[0] != '\n'
}
