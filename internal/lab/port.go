package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// Port is a TCP port on loopback that the system gives to nobody else, while a
// server with SO_REUSEPORT may come and go on it. Without a server it refuses
// connections.
type Port struct {
	fd, number int
}

// ReservePort takes a free port by binding it without listening.
func ReservePort() (*Port, error) {
	syscall.ForkLock.RLock()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	// Sharing is turned on after the bind, so that the port is no other lab's.
	bindErr := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	name, nameErr := unix.Getsockname(fd)
	if err := errors.Join(bindErr, nameErr, share(fd)); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return &Port{fd: fd, number: name.(*unix.SockaddrInet4).Port}, nil
}

func share(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) }

// Addr returns host:port.
func (p *Port) Addr() string { return fmt.Sprintf("127.0.0.1:%d", p.number) }

// Listen listens on the port.
func (p *Port) Listen(ctx context.Context) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		var shareErr error
		err := conn.Control(func(fd uintptr) { shareErr = share(int(fd)) })
		return errors.Join(err, shareErr)
	}}
	return config.Listen(ctx, "tcp4", p.Addr())
}

// Close gives the port back.
func (p *Port) Close() error { return unix.Close(p.fd) }
