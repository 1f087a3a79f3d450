// Package database connects to a server that speaks MySQL's protocol, and tells the failures that
// will pass from those that will not.
package database

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

// PositionsTable is where a sink records how far it has come. No source follows it.
const PositionsTable = "geminga_positions"

// Server says where a database is, and who connects to it. It prints without its password.
type Server struct {
	Address  string // HOST:PORT
	User     string
	Database string
	TLS      *tls.Config // Nil for none.

	password func() string // Not a string, so that no formatting verb can show it.
}

// Parse reads mysql://USER@HOST[:PORT][/DATABASE], or the same with mysql+ssl. Its errors do not
// repeat the text, which may hold a password.
func Parse(text string) (Server, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "mysql" && u.Scheme != "mysql+ssl" || u.Hostname() == "" || u.User.Username() == "" || u.RawQuery+u.Fragment != "" {
		return Server{}, errors.New("it must be mysql://USER@HOST[:PORT]/DATABASE, or begin with mysql+ssl:// for TLS")
	}
	if _, given := u.User.Password(); given {
		return Server{}, errors.New("it must not hold a password, which other users could see")
	}
	s := Server{Address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")), User: u.User.Username(), Database: strings.Trim(u.Path, "/")}
	if u.Scheme == "mysql+ssl" {
		s.TLS = &tls.Config{ServerName: u.Hostname(), MinVersion: tls.VersionTLS12}
	}
	return s, nil
}

func (s Server) String() string { return s.User + "@" + s.Address + "/" + s.Database }

// SetPassword sets what Password returns.
func (s *Server) SetPassword(password string) { s.password = func() string { return password } }

// Password is empty unless it was set.
func (s Server) Password() string {
	if s.password == nil {
		return ""
	}
	return s.password()
}

// Trust replaces the system's authorities with those of a PEM file. The server must use TLS.
func (s *Server) Trust(path string) error {
	authorities, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if s.TLS.RootCAs = x509.NewCertPool(); !s.TLS.RootCAs.AppendCertsFromPEM(authorities) {
		return fmt.Errorf("%s holds no PEM certificate", path)
	}
	return nil
}

// Open returns a pool once one connection has worked. Each is in UTC and utf8mb4, and has the given
// session variables, whose values are SQL.
func (s Server) Open(ctx context.Context, variables map[string]string) (*sql.DB, error) {
	config := mysql.NewConfig()
	config.Net, config.Addr, config.User, config.Passwd, config.DBName, config.TLS = "tcp", s.Address, s.User, s.Password(), s.Database, s.TLS
	config.Timeout, config.Logger = 10*time.Second, &mysql.NopLogger{}
	config.ClientFoundRows = true
	config.MaxAllowedPacket = 0 // Ask the server.
	config.Params = map[string]string{"time_zone": "'+00:00'", "autocommit": "1"}
	maps.Copy(config.Params, variables)
	if err := config.Apply(mysql.Charset("utf8mb4", "")); err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	if err := db.PingContext(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("connect to %v: %w", s, err), db.Close())
	}
	return db, nil
}

// Querier is a pool, a connection or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, arguments ...any) (*sql.Rows, error)
}

// Texts returns a small result as text, with NULL as the empty string.
func Texts(ctx context.Context, q Querier, query string, arguments ...any) (all [][]string, err error) {
	rows, err := q.QueryContext(ctx, query, arguments...)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, rows.Err(), rows.Close()) }()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, pointers := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range values {
		pointers[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(pointers...); err != nil {
			return nil, err
		}
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = value.String
		}
		all = append(all, row)
	}
	return all, nil
}
