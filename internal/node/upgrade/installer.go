package upgrade

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/mesh/wire"
	"rove/internal/node/upgrade/program"
	"rove/internal/node/upgrade/rollout"
	"rove/internal/store/blobs"
	"rove/internal/store/volumes"
)

// The calls that a server makes on a node. All but the last return at once.
const (
	factsMethod   wire.Method[rollout.Order, rollout.Facts]      = "upgrade-facts"
	fetchMethod   wire.Method[rollout.Order, wire.None]          = "upgrade-fetch"
	switchMethod  wire.Method[rollout.Order, wire.None]          = "upgrade-switch"
	examineMethod wire.Method[program.File, program.Description] = "upgrade-examine"
)

// examineLimit allows for unpacking to a slow disk.
const examineLimit = 10 * time.Minute

// Installer is a node's own part in an upgrade.
type Installer struct {
	Dir  datadir.Dir
	Self cluster.Member
	// Boots is the node's count of starts.
	Boots uint64
	// Disabled is the setting that refuses upgrades.
	Disabled bool
	// Installed is the path of the binary, and Running that of this process's own.
	Installed, Running string
	Servers            blobs.Source
	// Ready returns why the node is not, and Spare why the cluster cannot do without it for a restart.
	Ready, Spare func(context.Context) error
	// Confirm returns why it is not this node's turn in a rollout, as the datastore has that now.
	Confirm func(ctx context.Context, rollout string) error
	Restart func(why string)
	Log     *slog.Logger

	fetches, switches observe.Value[*rollout.Order]
	fetchError        observe.Value[string]
	// trying is set from the moment that this process takes its turn.
	trying observe.Value[rollout.Outcome]
	// staging guards the staged binary.
	staging sync.Mutex

	once    sync.Once
	program cluster.Digest
	refusal error
}

// Run fetches and switches as it is told to, until ctx ends.
func (i *Installer) Run(ctx context.Context) {
	var wg sync.WaitGroup
	// This compares pointers, so an order that is given again just as its fetch has failed is a change too.
	wg.Go(func() { observe.Follow(ctx, i.fetches.Get, i.fetch, &i.fetches) })
	observe.Loop{Inputs: []observe.Source{&i.switches}, Step: func(ctx context.Context) error {
		if order := i.switches.Get(); order != nil {
			i.takeTurn(ctx, *order)
			i.switches.Set(nil)
		}
		return nil
	}}.Run(ctx)
	wg.Wait()
}

// learn finds out what takes a while and cannot change, when it is first needed.
func (i *Installer) learn(ctx context.Context) (refusal error) {
	i.once.Do(func() {
		i.program, i.refusal = digestOf(i.Running)
		if i.Disabled {
			i.refusal = errors.New("it has the setting disable-upgrade")
		}
		if i.refusal == nil {
			i.refusal = binary(i.Installed).replaceable(context.WithoutCancel(ctx))
		}
	})
	return i.refusal
}

func (i *Installer) outcome() rollout.Outcome {
	if trying := i.trying.Get(); trying.Phase != "" {
		return trying
	}
	t, _ := fsutil.Load[trial](trialFile(i.Dir))
	return t.Outcome
}

// Trying reports whether the node is about to restart for an upgrade, or has and is yet to pass.
func (i *Installer) Trying() bool { return i.outcome().Phase == rollout.Trying }

func text(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("%.1000s", err)
}

func (i *Installer) needs(order rollout.Order) []cluster.Blob {
	return order.Needs(runtime.GOARCH, i.Self.IsServer())
}

func (i *Installer) facts(ctx context.Context, order rollout.Order) (rollout.Facts, error) {
	refusal := i.learn(ctx)
	f := rollout.Facts{
		ID: i.Self.ID(), Role: i.Self.Role, Arch: runtime.GOARCH, Build: This(), Program: i.program,
		Refusal: text(refusal), FetchError: i.fetchError.Get(), Trial: i.outcome(),
	}
	files, missing := Files(i.Dir), int64(0)
	for _, b := range i.needs(order) {
		files.Touch(b.Digest)
		held := files.Held(b)
		f.Fetched += held
		missing += b.Size - held
		f.Lacks = f.Lacks || !files.Has(b)
	}
	if refusal != nil || f.Trial.Phase == rollout.Trying {
		return f, nil //nolint:nilerr // a refusal is one of the facts
	}
	file, _ := order.File(runtime.GOARCH)
	// The two folders are most often on one disk. The new build also unpacks its executables, each beside the old one,
	// and no more than its own size is there twice at a time.
	f.NoRoom = text(errors.Join(room(string(files), missing+2*file.Program.Size), room(filepath.Dir(i.Installed), file.Program.Size)))
	f.NotReady = text(i.Ready(ctx))
	f.Needed = text(i.Spare(ctx))
	return f, nil
}

func room(folder string, need int64) error {
	free, err := volumes.RoomBesidePods(folder)
	if err == nil && free < need {
		return fmt.Errorf("the disk of %s has room for %s, and needs %s", folder, volumes.Bytes(free), volumes.Bytes(need))
	}
	return err
}

func (i *Installer) fetch(ctx context.Context, order *rollout.Order) {
	if order == nil {
		return
	}
	i.fetchError.Set("")
	var errs []error
	for _, b := range i.needs(*order) {
		errs = append(errs, Files(i.Dir).Fetch(ctx, b, i.Servers))
	}
	err := errors.Join(errs...)
	i.fetchError.Set(text(err))
	if err != nil {
		observe.Sleep(ctx, 5*time.Second)
	}
	if ctx.Err() == nil {
		i.fetches.Set(nil)
	}
}

// accept notes an order, unless the node refuses upgrades.
func (i *Installer) accept(into *observe.Value[*rollout.Order]) func(context.Context, rollout.Order) (wire.None, error) {
	return func(ctx context.Context, order rollout.Order) (wire.None, error) {
		err := i.learn(ctx)
		if err == nil {
			into.Set(&order)
		}
		return wire.None{}, err
	}
}

// examine runs a file that has been fetched, only to have it describe itself.
func (i *Installer) examine(ctx context.Context, f program.File) (program.Description, error) {
	if err := i.learn(ctx); err != nil {
		return program.Description{}, err
	}
	i.staging.Lock()
	defer i.staging.Unlock()
	if i.Trying() {
		return program.Description{}, errors.New("it is trying a new build")
	}
	b := binary(i.Installed)
	description, err := b.stage(ctx, Files(i.Dir), f)
	return description, errors.Join(err, b.unstage())
}

// takeTurn restarts the node into a trial, unless its turn has passed meanwhile.
func (i *Installer) takeTurn(ctx context.Context, order rollout.Order) {
	i.staging.Lock()
	defer i.staging.Unlock()
	if last := i.outcome(); last.Phase == rollout.Trying || last.Rollout == order.ID {
		return
	}
	file, _ := order.File(runtime.GOARCH)
	t := trial{
		Outcome: rollout.Outcome{Rollout: order.ID, Phase: rollout.Trying}, Node: i.Self.ID(), Agent: !i.Self.IsServer(), Boots: i.Boots,
		From: build{This(), i.program}, To: build{order.Build, file.Program.Digest}, Seconds: int(order.Timeout.Seconds()),
	}
	// This is said before the others are asked. So of two servers that both think it their turn, one at least gives way.
	i.trying.Set(t.Outcome)
	if err := i.prepare(ctx, t, order, file); err != nil {
		i.Log.Warn("did not restart for the upgrade", "error", err)
		_ = binary(i.Installed).unstage()
		i.trying.Set(rollout.Outcome{})
		return
	}
	i.Restart(fmt.Sprintf("Restarting, to try rove %s", order.Build.Rove))
}

func (i *Installer) prepare(ctx context.Context, t trial, order rollout.Order, file program.File) error {
	if err := i.Confirm(ctx, order.ID); err != nil {
		return err
	}
	description, err := binary(i.Installed).stage(ctx, Files(i.Dir), file)
	if err == nil && description.Build != order.Build.Build {
		err = fmt.Errorf("the file for %s is rove %s, not %s", file.Arch, description.Rove, order.Build.Rove)
	}
	if err == nil {
		err = description.Opens(t.From.Description)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return errors.Join(err, binary(i.Installed).unstage(), t.end(i.Dir, rollout.Rejected, err.Error()))
	}
	t.To.Description = description
	if !i.Self.IsServer() {
		t.To.Stores = description.Stores.OfAgent()
	}
	// Staging has taken a while, and these have to be true now.
	if err := errors.Join(i.Confirm(ctx, order.ID), i.Spare(ctx)); err != nil {
		return err
	}
	return fsutil.Save(trialFile(i.Dir), t)
}

// unused is how long a node keeps a file that no upgrade has asked for.
const unused = time.Hour

// Sweep deletes such files. wanted may ask the datastore.
func (i *Installer) Sweep(wanted func(cluster.Digest) bool) error {
	i.staging.Lock()
	defer i.staging.Unlock()
	if i.Trying() {
		return nil
	}
	return Files(i.Dir).Sweep(unused, wanted)
}
