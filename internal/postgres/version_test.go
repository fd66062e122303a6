package postgres

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVersionsThatDecodeAStaleCatalog(t *testing.T) {
	for text, want := range map[string]bool{
		"14.17": true, "14.18": false, "15.12 (Debian 15.12-0+deb12u2)": true, "15.13": false, "16.8": true, "16.10": false,
		"17rc1": true, "17.4": true, "17.5": false, "18beta1": false, "18.0": false, "19.1": false,
	} {
		require.Equal(t, want, parseVersion(text).decodesStaleCatalog(), text)
	}
}
