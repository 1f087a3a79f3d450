package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"geminga/cmd/geminga/access"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/function"
	"geminga/impl/wire"
)

const (
	// noAdminURL says that an operator has set the state topics up, for a role that may not.
	noAdminURL = "none"
	// stateThresholdBytes is how far a state topic's log runs ahead of its compacted view.
	stateThresholdBytes = 16 << 20
)

// provideState sets up what the binary protocol cannot: without a compaction threshold a topic that
// has no subscription keeps nothing.
func (f *wasmFlags) provideState(ctx context.Context, process *functionProcess) error {
	if err := f.config.Validate(); err != nil {
		return usageError{err}
	}
	if f.adminURL = cmp.Or(f.adminURL, os.Getenv(access.AdminURLVariable)); f.adminURL == noAdminURL {
		return nil
	}
	if f.adminURL == "" && f.url == defaultServiceURL { // With any other, the default could be another cluster's.
		f.adminURL = access.DefaultAdminURL
	}
	scheme := "http"
	if process.connection.Secure { // The same credentials go to both.
		scheme = "https"
	}
	if address, err := url.Parse(f.adminURL); err != nil || address.Host == "" || address.Scheme != scheme {
		return usageErrorf("a module with state needs --admin-url %s://HOST:PORT to go with this --url", scheme)
	}
	admin := stateAdmin{
		url: strings.TrimSuffix(f.adminURL, "/"), credentials: process.connection.Credentials,
		http: access.NewHTTPClient(process.world.SecureNet.Dial, time.Minute),
	}
	defer admin.http.CloseIdleConnections()
	for _, name := range f.config.Inputs {
		input, _ := wire.ParseTopic(name) // Validate has been through both.
		state, _ := wire.ParseTopic(function.StateTopic(f.config.Name, input))
		partitions, err := process.partitions(ctx, name)
		if err == nil {
			err = admin.provide(ctx, state, partitions)
		}
		if err != nil {
			return fmt.Errorf("set up %s: %w", state, err)
		}
	}
	return nil
}

func (p *functionProcess) partitions(ctx context.Context, topic string) (count int, err error) {
	err = p.runner.RunTask(ctx, func(t *env.Task, e *env.Env) error {
		c, err := client.New(e, t.Scope(), p.connection)
		if err == nil {
			defer c.Close()
			count, err = c.Partitions(t, topic)
		}
		return err
	})
	return count, err
}

type stateAdmin struct {
	url         string
	credentials client.Credentials
	http        *http.Client
}

// provide leaves alone a threshold that an operator has set.
func (a stateAdmin) provide(ctx context.Context, topic wire.Topic, partitions int) error {
	path := "/admin/v2/persistent/" + topic.Namespace() + "/" + url.PathEscape(topic.Local())
	status, applied, err := a.call(ctx, http.MethodGet, path+"/compactionThreshold?applied=true", "")
	if threshold, _ := strconv.ParseInt(strings.TrimSpace(applied), 10, 64); err == nil && threshold > 0 {
		return nil
	}
	if status == http.StatusNotFound {
		if partitions > 0 {
			status, _, err = a.call(ctx, http.MethodPut, path+"/partitions", strconv.Itoa(partitions))
		} else {
			status, _, err = a.call(ctx, http.MethodPut, path, "")
		}
	}
	if err == nil || status == http.StatusConflict { // Another instance may be starting too.
		_, _, err = a.call(ctx, http.MethodPost, path+"/compactionThreshold", strconv.Itoa(stateThresholdBytes))
	}
	return err
}

func (a stateAdmin) call(ctx context.Context, method, path, body string) (status int, answer string, err error) {
	request, err := http.NewRequestWithContext(ctx, method, a.url+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	authorization, err := a.credentials.Authorization()
	if err != nil {
		return 0, "", err
	} else if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := a.http.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }() // All that is wanted has been read.
	content, err := io.ReadAll(io.LimitReader(response.Body, 1<<10))
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s answered %d: %q", method, request.URL.Redacted(), response.StatusCode, content)
	}
	return response.StatusCode, string(content), err
}
