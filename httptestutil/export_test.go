package httptestutil

// TestLayerWithin is TestLayer with a limit of real time for each subtest.
var TestLayerWithin = testLayer
