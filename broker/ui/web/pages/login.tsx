// Asks for a user name and a password.

import { forgetCredentials, rememberCredentials, request } from "../api/client";
import { Brand } from "../components/brand";
import { PasswordField, TextField } from "../components/fields";
import { Failure } from "../components/status";
import { text, useSubmit } from "../hooks/use-submit";

async function logIn(form: FormData) {
  rememberCredentials(text(form, "username"), text(form, "password"));
  try {
    await request("GET", ["whoami"]);
  } catch (error) {
    forgetCredentials();
    throw error;
  }
}

export function LoginPage({ onLogin }: { onLogin: () => void }) {
  const { busy, error, onSubmit } = useSubmit(logIn, onLogin);
  return (
    <main class="login">
      <form class="card" onSubmit={onSubmit}>
        <Brand />
        <TextField label="User name" name="username" autocomplete="username" required />
        <PasswordField label="Password" name="password" autocomplete="current-password" required />
        <Failure reason={error} />
        <button type="submit" class="solid" aria-disabled={busy}>
          Log in
        </button>
      </form>
    </main>
  );
}
