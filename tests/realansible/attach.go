package realansible

// Attach returns a simulator that somebody else runs and stops, given its variables, its request log and its data folder.
func Attach(env map[string]string, log, data string) *Simulator {
	return &Simulator{Env: env, log: log, data: data}
}
