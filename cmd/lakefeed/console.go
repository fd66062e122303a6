package main

import (
	"io"
	"os"
	"sync"

	"golang.org/x/term"
)

// console is standard error. While progress bars are drawn, lines pass through their container and land above them.
type console struct {
	stderr io.Writer

	mu   sync.Mutex
	bars io.Writer
}

func (c *console) Write(line []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bars != nil {
		if n, err := c.bars.Write(line); err == nil {
			return n, nil
		}
	}
	return c.stderr.Write(line)
}

func (c *console) divert(bars io.Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bars = bars
}

// restore undoes divert. The bars' last frame prints the lines that they still hold, so newer lines wait for it.
func (c *console) restore(closeBars func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	closeBars()
	c.bars = nil
}

func (c *console) isTerminal() bool {
	file, isFile := c.stderr.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}
