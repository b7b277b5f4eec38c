package manual

// Only the manual's blocks use these. Importing them keeps their modules in go.mod.
import (
	_ "github.com/steady-http/steady/admin"
	_ "github.com/steady-http/steady/clients"
)
