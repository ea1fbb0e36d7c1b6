package lab

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPodStateAt(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		name, key, value string
		started, deleted bool
		elapsed          time.Duration
		want             podState
		wait             time.Duration
	}{
		{"starts slowly", StartTime, "3s", false, false, s, starting, 2 * s},
		{"never starts", StartTime, "never", false, false, 0, starting, Never},
		{"runs on after a thaw", StartTime, "3s", true, false, 0, ready, Never},
		{"crashes", Health, CrashLoop, true, false, 0, crashing, Never},
		{"works", SucceedAfter, "5s", true, false, s, ready, 4 * s},
		{"succeeds", SucceedAfter, "5s", true, false, 5 * s, succeeded, Never},
		{"fails at once", FailAfter, "0s", false, false, 0, failed, Never},
		{"stops slowly", StopTime, "3s", true, true, s, stopping, 2 * s},
		{"has stopped", StopTime, "3s", true, true, 3 * s, succeeded, Never},
		{"is killed after its grace", StopTime, "1h", true, true, 30 * s, failed, Never},
		{"never stops", StopTime, "never", true, true, time.Hour, stopping, Never},
		{"did not outlive a reboot", StopTime, "never", false, true, 0, failed, Never},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{c.key: c.value}}}
		if c.deleted {
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.Now()), new(int64(30))
		}
		if got, wait := podStateAt(pod, c.started, 0, c.elapsed, c.elapsed); got != c.want || wait != c.wait {
			t.Errorf("a pod that %s: %s for %s, want %s for %s", c.name, got, wait, c.want, c.wait)
		}
	}
}
