package pve

// CloseIdleConnections closes the connections that are kept for reuse. The client remains usable.
func (c *Client) CloseIdleConnections() { c.transport.CloseIdleConnections() }
