package silence

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/nodepower/nodepower/internal/phrase"
)

const maxReply = 64 << 20

// silence is the object of Alertmanager's API, version 2.
type silence struct {
	ID        string    `json:"id,omitempty"`
	Matchers  []matcher `json:"matchers"`
	StartsAt  time.Time `json:"startsAt"`
	EndsAt    time.Time `json:"endsAt"`
	CreatedBy string    `json:"createdBy"`
	Comment   string    `json:"comment"`
	Status    struct {
		State string `json:"state"`
	} `json:"status,omitzero"`
}

type matcher struct {
	Name    string `json:"name"`
	Value   string `json:"value"`
	IsRegex bool   `json:"isRegex"`
}

// api is one Alertmanager. Its errors never hold the address's credentials.
type api struct {
	base    *url.URL
	timeout time.Duration
}

func newAPI(address string, timeout time.Duration) (api, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return api{}, errors.New("its url must look like http://alertmanager:9093")
	}
	return api{base, timeout}, nil
}

// list also returns the time on the server's clock, by which silences start and end.
func (a api) list(ctx context.Context) (all []silence, now time.Time, err error) {
	header, err := a.call(ctx, http.MethodGet, "silences", nil, &all)
	if err != nil {
		return nil, now, err
	}
	if now, err = http.ParseTime(header.Get("Date")); err != nil {
		now = time.Now()
	}
	return all, now, nil
}

func (a api) put(ctx context.Context, s silence) (id string, err error) {
	body, err := json.Marshal(s)
	if err != nil {
		return "", err
	}
	var reply struct {
		ID string `json:"silenceID"`
	}
	if _, err = a.call(ctx, http.MethodPost, "silences", body, &reply); err == nil && reply.ID == "" {
		err = a.errorf("gave the silence no id: check the hook's url")
	}
	return reply.ID, err
}

func (a api) expire(ctx context.Context, id string) error {
	_, err := a.call(ctx, http.MethodDelete, "silence/"+url.PathEscape(id), nil, nil)
	return err
}

func (a api) call(ctx context.Context, method, path string, body []byte, reply any) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.base.JoinPath("api/v2", path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, a.unreachable(ctx, err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // stages are minutes apart
	// Following a redirect would turn a POST or a DELETE into a GET that succeeds.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, a.unreachable(ctx, err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	status := response.StatusCode
	switch {
	case err != nil:
		return nil, a.unreachable(ctx, err)
	case len(data) > maxReply:
		return nil, a.errorf("sent more than %d MiB", maxReply>>20)
	case status == http.StatusNotFound && method == http.MethodDelete:
		// Gone already.
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return nil, a.errorf("denied access (HTTP %d): check the login in the hook's url, as in https://user:password@host", status)
	case method == http.MethodPost && (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity):
		return nil, a.errorf("rejected it (%.200q): check the hook's matchers and duration", strings.Trim(string(data), "\"\n"))
	case status >= http.StatusInternalServerError:
		return nil, a.errorf("answered HTTP %d: try again when it is well", status)
	case status != http.StatusOK:
		return nil, a.errorf("answered HTTP %d: check the hook's url, which ends before /api/v2", status)
	case reply != nil && json.Unmarshal(data, reply) != nil:
		return nil, a.errorf("did not answer as Alertmanager does: check the hook's url")
	}
	return response.Header, nil
}

func (a api) unreachable(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return a.errorf("did not answer within %s", phrase.Duration(a.timeout))
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return a.errorf("cannot be reached: %v", err)
}

func (a api) errorf(format string, args ...any) error {
	shown := url.URL{Scheme: a.base.Scheme, Host: a.base.Host, Path: a.base.Path}
	return fmt.Errorf("Alertmanager at %s %s", shown.String(), fmt.Sprintf(format, args...))
}
