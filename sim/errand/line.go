package errand

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"geminga/impl/auth"
	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// silenceMax is how long a line waits for any word before it takes the broker for dead.
const silenceMax = 3 * time.Second

// line is a connection to a broker without a client, on which an errand sends any bytes that it likes.
type line struct {
	*runner
	scope        *env.Scope
	conn         env.Conn
	framer       wire.Framer
	heard        []*pb.BaseCommand
	heardAt      env.Instant
	news         env.Signal
	pings, pongs int
	requests     uint64
}

// dial returns a line that is closed already if the broker cannot be reached. The caller closes its scope.
func (r *runner) dial(address string) *line {
	l := &line{runner: r, scope: r.env.Root().Child()}
	r.Doing = "dialling " + address
	conn, err := env.AwaitWithin(r.Task, silenceMax, func(done func(env.Conn, error)) { r.env.Net.Dial(l.scope, address, done) })
	if r.Failed(err) {
		l.scope.Close()
		return l
	}
	l.conn, l.heardAt = conn, r.env.Now()
	conn.Start(l.scope, l)
	l.scope.Every(silenceMax/3, func() {
		if l.ping(); r.env.Now().Sub(l.heardAt) > silenceMax {
			l.OnClosed(env.ErrTimeout)
		}
	})
	return l
}

func hello() *pb.CommandConnect {
	return &pb.CommandConnect{ClientVersion: new("errand"), ProtocolVersion: new(int32(wire.ProtocolVersion))}
}

func helloAs(role auth.Role) *pb.CommandConnect {
	greeting := hello()
	greeting.AuthMethodName, greeting.AuthData = new(string(auth.ByToken)), []byte(auth.IssueToken(tokenKey, role, 0))
	return greeting
}

func (l *line) write(frame []byte) {
	if !l.scope.Closed() {
		l.conn.Write(frame)
	}
}

func (l *line) send(command proto.Message) { l.write(wire.AppendCommand(nil, command)) }

func (l *line) ping() {
	l.pings++
	l.send(&pb.CommandPing{})
}

func (l *line) nextRequest() *uint64 {
	l.requests++
	return new(l.requests)
}

// await reports whether something came true before the line closed.
func (l *line) await(condition func() bool) bool {
	for !condition() && !l.scope.Closed() {
		l.news.Wait(l.Task)
	}
	return condition()
}

// ask sends a command that has the latest request id. The answer is nil if the line closes first.
func (l *line) ask(command proto.Message) *pb.BaseCommand {
	l.send(command)
	return l.answer()
}

func (l *line) answer() (answer *pb.BaseCommand) {
	l.await(func() bool {
		for _, command := range l.heard {
			if id, has := member(command, "request_id"); has && id.Uint() == l.requests {
				answer = command
			}
		}
		return answer != nil
	})
	return answer
}

// member returns a field of a command's body, which is the field that has its type's number.
func member(command *pb.BaseCommand, name protoreflect.Name) (value protoreflect.Value, has bool) {
	outer := command.ProtoReflect()
	body := outer.Get(outer.Descriptor().Fields().ByNumber(protoreflect.FieldNumber(command.GetType()))).Message()
	if f := body.Descriptor().Fields().ByName(name); f != nil && body.Has(f) {
		return body.Get(f), true
	}
	return value, false
}

func refused(answer *pb.BaseCommand) bool {
	_, hasError := member(answer, "error")
	_, hasCode := member(answer, "error_code")
	return hasError || hasCode
}

func (l *line) OnData(data []byte) {
	l.heardAt = l.env.Now()
	for l.framer.Feed(data); !l.scope.Closed(); l.news.Broadcast() {
		frame, whole, err := l.framer.Next()
		if err == nil && !whole {
			return
		}
		var command *pb.BaseCommand
		if err == nil {
			command, err = frame.Decode()
		}
		l.require(err == nil, wrongAnswer, "the broker sent something that is no command: %v", err)
		switch {
		case err != nil:
			l.OnClosed(err)
		case frame.Type == pb.BaseCommand_PING:
			l.send(&pb.CommandPong{})
		case frame.Type == pb.BaseCommand_PONG:
			l.pongs++
		default:
			l.heard = append(l.heard, command)
		}
	}
}

func (l *line) OnDrained() {}

func (l *line) OnClosed(cause error) {
	l.Failed(cause)
	l.scope.Close()
	l.news.Broadcast()
}
