// Shows the login page or the broker.

import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { forgetCredentials, hasCredentials } from "./api/client";
import type { User } from "./api/types";
import { Loaded } from "./components/status";
import { refreshAll, useResource } from "./hooks/use-resource";
import { LoginPage } from "./pages/login";
import { Shell } from "./shell";
import { applyTheme } from "./theme";

/** Keeps asking who the user is, so that changed tags apply and a revoked login ends. */
function LoggedIn({ onLogout }: { onLogout: () => void }) {
  const whoami = useResource<User>(["whoami"]);
  const revoked = whoami.status === 401;
  useEffect(() => {
    if (revoked) onLogout();
  }, [revoked, onLogout]);
  if (whoami.data) return <Shell user={whoami.data} onLogout={onLogout} />;
  return <Loaded of={whoami}>{() => null}</Loaded>;
}

function App() {
  const [loggedIn, setLoggedIn] = useState(hasCredentials);
  const logOut = () => {
    forgetCredentials();
    document.title = "Warren";
    setLoggedIn(false);
  };
  return loggedIn ? (
    <LoggedIn onLogout={logOut} />
  ) : (
    <LoginPage onLogin={() => setLoggedIn(true)} />
  );
}

// A hidden tab stops asking the broker, and catches up when it is shown again.
document.addEventListener("visibilitychange", () => document.hidden || refreshAll());
applyTheme();
render(<App />, document.body);
