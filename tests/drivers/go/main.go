// lib/pq, on Go's crypto/tls. See ../README.md.
package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"sync"

	_ "github.com/lib/pq"
)

var background = context.Background()

type executor interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

func insert(into executor, table string, number int) error {
	text := "insert into " + table + " values ($1)"
	if number%2 == 0 {
		_, err := into.ExecContext(background, text, number)
		return err
	}
	named, err := into.PrepareContext(background, text)
	if err != nil {
		return err
	}
	defer named.Close()
	_, err = named.Exec(number)
	return err
}

func store(connection *sql.Conn, mode, table string, number int) error {
	if mode == "autocommit" {
		return insert(connection, table, number)
	}
	transaction, err := connection.BeginTx(background, nil)
	if err != nil {
		return err
	}
	if err := insert(transaction, table, number); err != nil {
		return errors.New("before the commit: " + err.Error())
	}
	return transaction.Commit()
}

// A new goroutine has a small stack, which grows and so moves on the way through crypto/tls.
func onNewStack(work func() error) error {
	done := make(chan error)
	go func() { done <- work() }()
	return <-done
}

func round(mode string, number int) {
	pool, err := sql.Open("postgres", "")
	check(err)
	defer pool.Close()
	// The pool itself would try a statement again on another connection.
	connection, err := pool.Conn(background)
	check(err)
	defer connection.Close()
	for warmup := 0; warmup < 7; warmup++ {
		check(onNewStack(func() error { return store(connection, mode, "warmups", number) }))
	}
	err = onNewStack(func() error { return store(connection, mode, "notes", number) })
	switch {
	case err == nil:
		fmt.Println("ok")
	case isLostConnection(err):
		fmt.Println("error")
	default:
		log.Fatal(err)
	}
}

func isLostConnection(err error) bool {
	var network *net.OpError
	return errors.Is(err, driver.ErrBadConn) || errors.Is(err, sql.ErrConnDone) || errors.As(err, &network)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	arguments := append(os.Args, "1")
	rounds, err := strconv.Atoi(arguments[2])
	check(err)
	workers, err := strconv.Atoi(arguments[3])
	check(err)
	var running sync.WaitGroup
	for worker := 0; worker < workers; worker++ {
		running.Add(1)
		go func() {
			defer running.Done()
			for number := 0; number < rounds; number++ {
				round(arguments[1], number)
			}
		}()
	}
	running.Wait()
}
