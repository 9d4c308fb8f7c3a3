// Command capi-manager runs Cluster API's own Cluster, Machine, MachineSet and
// MachineDeployment reconcilers for the tests and the demo. It listens on no port,
// so any number can run side by side, and it has no admission webhooks, so fixtures
// must spell out what those would default.
//
//	capi-manager --kubeconfig FILE [-v LEVEL]
//
// Logs go to stderr. The only line on stdout is "capi-manager ready".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/core/setup"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const (
	programName = "capi-manager"

	// Cluster API's defaults, so that it paces itself as it does in production.
	clientQPS    = 100
	clientBurst  = 200
	resyncPeriod = 10 * time.Minute
)

func main() {
	// A set of our own: controller-runtime's --kubeconfig falls back to the user's real cluster.
	flags := flag.NewFlagSet(programName, flag.ExitOnError)
	kubeconfig := flags.String("kubeconfig", "", "the management cluster's kubeconfig `file` (required)")
	klog.InitFlags(flags)
	_ = flags.Parse(os.Args[1:]) // exits on error
	ctrl.SetLogger(klog.Background())

	if err := run(ctrl.SetupSignalHandler(), *kubeconfig); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", programName, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, kubeconfig string) error {
	if kubeconfig == "" {
		return errors.New("--kubeconfig FILE is required")
	}
	mgr, err := newManager(kubeconfig)
	if err != nil {
		return err
	}
	if err := announceWhenSynced(ctx, mgr); err != nil {
		return err
	}
	if err := addReconcilers(ctx, mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(kubeconfig string) (ctrl.Manager, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS, config.Burst = clientQPS, clientBurst
	config.UserAgent = programName

	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, clusterv1.AddToScheme)
	if err := types.AddToScheme(scheme); err != nil {
		return nil, fmt.Errorf("registering the API types: %w", err)
	}

	const allNamespaces, noListener = "", "0"
	return ctrl.NewManager(config, ctrl.Options{
		Scheme:  scheme,
		Cache:   setup.ManagerCacheOptions(scheme, programName, allNamespaces, resyncPeriod),
		Client:  setup.ManagerClientOptions(),
		Metrics: metricsserver.Options{BindAddress: noListener},
	})
}

// announceWhenSynced prints the ready line once every kind that the reconcilers need is cached.
// Asking for each here makes a missing CRD an error at start: without MachineDrainRule,
// the only symptom would be a drain that never ends.
func announceWhenSynced(ctx context.Context, mgr ctrl.Manager) error {
	for _, kind := range []client.Object{
		&clusterv1.Cluster{},
		&clusterv1.Machine{},
		&clusterv1.MachineSet{},
		&clusterv1.MachineDeployment{},
		&clusterv1.MachinePool{},
		&clusterv1.MachineDrainRule{},
	} {
		if _, err := mgr.GetCache().GetInformer(ctx, kind); err != nil {
			return fmt.Errorf("watching %T (are Cluster API's CRDs installed?): %w", kind, err)
		}
	}
	// The manager starts this only after its caches have synced.
	return mgr.Add(manager.RunnableFunc(func(context.Context) error {
		_, err := fmt.Println(programName, "ready")
		return err
	}))
}
