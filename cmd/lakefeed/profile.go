package main

import (
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
)

// profiles writes the pprof files that the hidden flags ask for.
type profiles struct {
	cpuPath, memoryPath string
	cpu, memory         *os.File
}

func (p *profiles) start() (err error) {
	if p.memoryPath != "" {
		if p.memory, err = os.Create(p.memoryPath); err != nil {
			return err
		}
	}
	if p.cpuPath == "" {
		return nil
	}
	if p.cpu, err = os.Create(p.cpuPath); err != nil {
		return err
	}
	return pprof.StartCPUProfile(p.cpu)
}

func (p *profiles) stop() (err error) {
	if p.cpu != nil {
		pprof.StopCPUProfile()
		err = p.cpu.Close()
	}
	if p.memory != nil {
		runtime.GC() // the profile is as of the last collection
		err = errors.Join(err, pprof.Lookup("allocs").WriteTo(p.memory, 0), p.memory.Close())
	}
	return err
}
