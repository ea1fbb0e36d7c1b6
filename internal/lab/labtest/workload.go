package labtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/testenv"
)

// Workload describes pods in the site's namespace, which run only on its nodes.
type Workload struct {
	// Name is the object's, and the value of its pods' label "app".
	Name string
	// Replicas is 1 by default. A DaemonSet and a bare pod take no notice of it.
	Replicas int
	// On, if set, is where all the pods start. A controller's later pods may go to
	// any of the site's nodes, which get a label for it. Not for a DaemonSet.
	On *lab.Machine
	// Annotations say how the pods behave: see lab.StartTime and those beside it.
	// By default they start and stop at once.
	Annotations map[string]string
	// Claims names PersistentVolumeClaims to mount: see Site.Volume.
	Claims []string
	// Edit, if set, changes the pods before they are made.
	Edit func(*corev1.PodTemplateSpec)
	// NoWait skips the wait for Ready, for pods that never will be.
	NoWait bool
}

func (w Workload) replicas() int { return cmp.Or(w.Replicas, 1) }

func selector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

// Template returns a workload's pod, for an owner that has no helper here. It
// takes no notice of On.
func (s *Site) Template(w Workload) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": w.Name}, Annotations: maps.Clone(w.Annotations)},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{SiteLabel: s.Name},
			Containers:   []corev1.Container{{Name: "main", Image: "lab"}},
		},
	}
	for _, claim := range w.Claims {
		template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
	}
	if w.Edit != nil {
		w.Edit(&template)
	}
	return template
}

// place calls create and waits for the pods. For On, they select a label that
// only that node has until they are bound.
func (s *Site) place(w Workload, create func(corev1.PodTemplateSpec) error) {
	s.t.Helper()
	template := s.Template(w)
	label := "lab.nodepower/takes-" + w.Name
	open := fmt.Sprintf(`{"metadata":{"labels":{%q:"yes"}}}`, label)
	if w.On != nil {
		template.Spec.NodeSelector[label] = "yes"
		s.PatchNode(w.On, open)
	}
	s.must(create(template))
	if w.On != nil {
		s.awaitPods(w.Name, w.replicas(), "bound", func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
		for _, m := range s.nodes() {
			s.PatchNode(m, open)
		}
	}
	if !w.NoWait {
		s.AwaitReady(w.Name, w.replicas())
	}
}

func (s *Site) nodes() []*lab.Machine {
	return slices.DeleteFunc(slices.Clone(s.Hosts), func(m *lab.Machine) bool { return m.NoNode })
}

// Deployment makes one, changed by edits, and waits until its pods are Ready.
func (s *Site) Deployment(w Workload, edits ...func(*appsv1.Deployment)) {
	s.t.Helper()
	s.place(w, func(template corev1.PodTemplateSpec) error {
		deployment := &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: w.Name},
			Spec:       appsv1.DeploymentSpec{Replicas: new(int32(w.replicas())), Selector: selector(w.Name), Template: template},
		}
		for _, edit := range edits {
			edit(deployment)
		}
		_, err := s.Client.AppsV1().Deployments(s.Namespace).Create(s.ctx(), deployment, metav1.CreateOptions{})
		return err
	})
}

// StatefulSet makes one whose pods start in parallel, and waits until they are Ready.
func (s *Site) StatefulSet(w Workload) {
	s.t.Helper()
	s.place(w, func(template corev1.PodTemplateSpec) error {
		_, err := s.Client.AppsV1().StatefulSets(s.Namespace).Create(s.ctx(), &appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{Name: w.Name},
			Spec: appsv1.StatefulSetSpec{
				Replicas: new(int32(w.replicas())), Selector: selector(w.Name), Template: template,
				PodManagementPolicy: appsv1.ParallelPodManagement,
			},
		}, metav1.CreateOptions{})
		return err
	})
}

// DaemonSet makes one, and waits for a Ready pod on each of the site's nodes.
func (s *Site) DaemonSet(w Workload) {
	s.t.Helper()
	w.Replicas, w.On = len(s.nodes()), nil
	s.place(w, func(template corev1.PodTemplateSpec) error {
		_, err := s.Client.AppsV1().DaemonSets(s.Namespace).Create(s.ctx(), &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Name: w.Name},
			Spec:       appsv1.DaemonSetSpec{Selector: selector(w.Name), Template: template},
		}, metav1.CreateOptions{})
		return err
	})
}

// Pod makes one pod, with no owner unless Edit gives it one, and waits until it
// is Ready. On binds it without the scheduler, so even to a cordoned node.
func (s *Site) Pod(w Workload) *corev1.Pod {
	s.t.Helper()
	pods, template := s.Client.CoreV1().Pods(s.Namespace), s.Template(w)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name = w.Name
	if w.On != nil {
		pod.Spec.NodeName = w.On.Node
	}
	pod, err := pods.Create(s.ctx(), pod, metav1.CreateOptions{})
	s.must(err)
	if !w.NoWait {
		testenv.Eventually(s.t, "pod "+w.Name+" is Ready", func() bool {
			pod, err = pods.Get(s.ctx(), w.Name, metav1.GetOptions{})
			return err == nil && lab.PodReady(pod)
		})
	}
	return pod
}

// MinAvailable makes a budget for the workload named app, under the same name,
// and waits until it has a status.
func (s *Site) MinAvailable(app string, n int) {
	s.t.Helper()
	s.Budget(app, policyv1.PodDisruptionBudgetSpec{Selector: selector(app), MinAvailable: new(intstr.FromInt(n))})
}

// MaxUnavailable is MinAvailable for the other kind of budget.
func (s *Site) MaxUnavailable(app string, n int) {
	s.t.Helper()
	s.Budget(app, policyv1.PodDisruptionBudgetSpec{Selector: selector(app), MaxUnavailable: new(intstr.FromInt(n))})
}

// Budget makes any PodDisruptionBudget, and waits until it has a status.
func (s *Site) Budget(name string, spec policyv1.PodDisruptionBudgetSpec) {
	s.t.Helper()
	budgets := s.Client.PolicyV1().PodDisruptionBudgets(s.Namespace)
	s.check(budgets.Create(s.ctx(), &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{}))
	testenv.Eventually(s.t, "budget "+name+" has a status", func() bool {
		budget, err := budgets.Get(s.ctx(), name, metav1.GetOptions{})
		return err == nil && budget.Status.ObservedGeneration == budget.Generation
	})
}

// Volume makes a claim, ReadWriteOnce unless modes are given, that is bound to
// a CSI volume. It returns the name under which a node's status lists it.
func (s *Site) Volume(claim string, modes ...corev1.PersistentVolumeAccessMode) corev1.UniqueVolumeName {
	s.t.Helper()
	const driver = "csi.lab.nodepower"
	if len(modes) == 0 {
		modes = append(modes, corev1.ReadWriteOnce)
	}
	meta, size := s.uniqueMeta("pv"), corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	claims := s.Client.CoreV1().PersistentVolumeClaims(s.Namespace)
	pvc, err := claims.Create(s.ctx(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: claim, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: modes, VolumeName: meta.Name, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	}, metav1.CreateOptions{})
	s.must(err)
	s.check(s.Client.CoreV1().PersistentVolumes().Create(s.ctx(), &corev1.PersistentVolume{ObjectMeta: meta, Spec: corev1.PersistentVolumeSpec{
		AccessModes: modes, Capacity: size,
		ClaimRef:               &corev1.ObjectReference{Namespace: s.Namespace, Name: claim, UID: pvc.UID},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: meta.Name}},
	}}, metav1.CreateOptions{}))
	pvc.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: modes, Capacity: size}
	s.check(claims.UpdateStatus(s.ctx(), pvc, metav1.UpdateOptions{}))
	return corev1.UniqueVolumeName("kubernetes.io/csi/" + driver + "^" + meta.Name)
}

// Pods returns the pods of the workload named app, terminating ones too.
func (s *Site) Pods(app string) []corev1.Pod {
	s.t.Helper()
	list, err := s.Client.CoreV1().Pods(s.Namespace).List(s.ctx(), metav1.ListOptions{LabelSelector: "app=" + app})
	s.must(err)
	return list.Items
}

// AwaitReady waits until just n of a workload's pods are Ready and not terminating.
func (s *Site) AwaitReady(app string, n int) {
	s.t.Helper()
	s.awaitPods(app, n, "Ready", lab.PodReady)
}

func (s *Site) awaitPods(app string, n int, state string, match func(*corev1.Pod) bool) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("%d pods of %s are %s", n, app, state), func() bool {
		list, err := s.Client.CoreV1().Pods(s.Namespace).List(s.ctx(), metav1.ListOptions{LabelSelector: "app=" + app})
		return err == nil && n == len(slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || !match(&pod)
		}))
	})
}
