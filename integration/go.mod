module github.com/steady-http/steady/integration

go 1.26.0

require github.com/steady-http/steady v0.0.0

replace github.com/steady-http/steady => ../
